"""What the operator of a fleet lets a mission use. Every role applies this to every run spec."""

import os
from collections.abc import Callable
from pathlib import PurePath
from typing import get_args

from msgspec import field
from msgspec.structs import replace

from common import models
from common.base.errors import NightcrewError
from common.base.text import one_line, some
from common.domain.mission.mission import Least, Mission, ModelSpec, SandboxSpec
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.section import Section, Text
from common.domain.protocol.requests import Admission
from common.runtime.workspaces import credentials
from common.sandbox.hosts import Host, Hosts

STRENGTHS: tuple[Least, ...] = get_args(Least)


class SandboxAllowance(Section, frozen=True):
    """What a mission may ask for under its own `[sandbox]`."""

    network: bool = False
    read: tuple[Text, ...] = ()
    write: tuple[Text, ...] = ()
    env: tuple[Text, ...] = ()
    hosts: tuple[Text, ...] = ()
    loopback: bool = False
    proc: bool = False
    # Whether it may have a `repo.setup` with the whole network, which is one with no `hosts`.
    setup: bool = True
    # What it may name in `repo.setup_env`.
    setup_env: tuple[Text, ...] = ()


class OperatorSettings(Section, frozen=True):
    """The operator's file. Field names are its keys."""

    models: dict[str, ModelSpec] = field(default_factory=dict)
    sandbox: SandboxAllowance = SandboxAllowance()


class Forbidden(NightcrewError):
    def __init__(self, faults: list[str]) -> None:
        super().__init__(" ".join(["The fleet refuses this mission.", *faults]))


class Policy:
    def __init__(
        self, settings: Callable[[], OperatorSettings] | None = None, least: Least = "none"
    ) -> None:
        """`settings` gives the operator's file as it is now. Without it, missions are trusted."""
        self._settings, self.least, self.trusting = settings, least, settings is None

    def admit(self, run_spec: RunSpec) -> RunSpec:
        """The run spec as this host carries it out. Raises `Forbidden`."""
        mission = self._admit(run_spec.mission)
        if self.trusting:
            return run_spec
        # These are paths on the submitter's machine. Here they would name the operator's files.
        source = replace(run_spec.source, checkout=None, carry=())
        return replace(run_spec, mission=mission, source=source)

    def consider(self, role: str, mission: Mission) -> Admission:
        try:
            admitted = self._admit(mission)
        except Forbidden as error:
            return Admission(str(error))
        if missing := _missing_key(role, admitted) or _missing_credential(role, admitted):
            return Admission(missing)
        if self.trusting:
            return Admission()
        labels = mission.model_labels().values()
        priced = {label: models.is_priced(admitted.models[label]) for label in labels}
        return Admission(priced=priced, carries=False)

    def _admit(self, mission: Mission) -> Mission:
        settings, faults, kind = (
            self._settings() if self._settings else None,
            [],
            mission.sandbox.kind,
        )
        if kind != "auto" and STRENGTHS.index(kind) < STRENGTHS.index(self.least):
            faults.append(
                f'sandbox.kind is "{kind}", but the operator requires at least {self.least}. '
                "Remove it."
            )
        if settings:
            faults += [*_model_faults(mission, settings), *_host_faults(mission, settings.sandbox)]
        else:
            faults += [
                f'{key} names an unknown model, "{one_line(label)}". Define it in a '
                "[models.NAME] table, or have the roles started with --models."
                for key, label in undefined_models(mission).items()
            ]
        if faults:
            raise Forbidden(faults)
        if not settings:
            return mission
        # All of the operator's models, used or not, so that every one of their keys is masked.
        return replace(
            mission,
            models=settings.models,
            repo=replace(mission.repo, carry=()),
            sandbox=_granted(mission.sandbox, settings.sandbox),
        )


def undefined_models(mission: Mission) -> dict[str, str]:
    """The names that only an operator's file could explain, by the key that has each."""
    undefined = {}
    for key, label in mission.model_labels().items():
        try:
            mission.model(label)
        except KeyError:
            undefined[key] = label
    return undefined


def _missing_key(role: str, mission: Mission) -> str | None:
    """Without this, a run would stop at the first call."""
    for key, label in mission.model_labels().items():
        try:
            if key.startswith(role):
                models.read_key(mission.model(label))
        except NightcrewError as error:
            return (
                f'The {role} that is running cannot call {key}, "{one_line(label)}". {error} '
                "It reads its environment when it starts, so start it again then."
            )
    return None


def _missing_credential(role: str, mission: Mission) -> str | None:
    # A planner that reads a glob or a file needs no worktree.
    if role != "planner" or not (mission.planner.glob or mission.planner.file):
        try:
            credentials.read(mission.repo)
        except NightcrewError as error:
            return f"The {role} that is running cannot run repo.setup. {error}"
    return None


def _model_faults(mission: Mission, settings: OperatorSettings) -> list[str]:
    offered = (
        f"name one of the operator's models: {some(list(settings.models), 20)}."
        if settings.models
        else "use a command, as the operator offers no model."
    )
    faults, budget = [], mission.budget
    for label, spec in mission.models.items():
        keys = [key for key in ("base_url", "api_key_env", "price") if getattr(spec, key)]
        faults.append(
            f"[models.{one_line(label)}] names its own {', '.join(keys) or 'model'}, which only "
            f"the operator may. Remove the table, and {offered}"
        )
    for key, label in mission.model_labels().items():
        if label in mission.models:
            continue
        # This covers the short forms, which would spend a hosted key on a model of their choice.
        if label not in settings.models:
            faults.append(
                f'{key} is "{one_line(label)}", which the operator has not defined. '
                f"Instead, {offered}"
            )
        elif (budget.usd, budget.task.usd) != (None, None) and not models.is_priced(
            settings.models[label]
        ):
            faults.append(
                f"A usd budget cannot be enforced, because the operator's model {label} has no "
                "known price. Limit tokens instead, or ask the operator to add its price."
            )
    return list(dict.fromkeys(faults))


def _host_faults(mission: Mission, allowed: SandboxAllowance) -> list[str]:
    box, junit = mission.sandbox, PurePath(mission.judge.junit or "")
    hosts = Hosts(allowed.hosts)
    beyond = {
        # Whoever may open the whole network may open a part of it.
        "hosts": [h for h in box.hosts if not (allowed.network or hosts.allow(Host.parse(h)))],
        "read": [path for path in box.read if not _root(path, (*allowed.read, *allowed.write))],
        "write": [path for path in box.write if not _root(path, allowed.write)],
        "env": [name for name in box.env if name not in allowed.env],
    }
    asked = [
        f"sandbox.{key} names {one_line(some(names), 500)}"
        for key, names in beyond.items()
        if names
    ]
    asked += ["sandbox.network is true"] * (box.network and not allowed.network)
    if box.loopback and not (allowed.loopback or allowed.network):
        asked.append("sandbox.loopback is true")
    asked += ["sandbox.proc is true"] * (box.proc and not allowed.proc)
    if mission.repo.setup and not (allowed.setup or (box.hosts and not box.network)):
        asked.append("repo.setup uses the network")
    if withheld := [name for name in mission.repo.setup_env if name not in allowed.setup_env]:
        asked.append(f"repo.setup_env names {one_line(some(withheld), 500)}")
    faults = [
        f"{what}, which the operator does not allow. Remove it, or ask the operator to allow it "
        "under [sandbox] in the models file."
        for what in asked
    ]
    # The judge reads this itself, outside the sandbox, and a client need not have checked it.
    if junit.is_absolute() or ".." in junit.parts:
        faults.append("judge.junit is not inside the repository. Write it relative to the root.")
    return faults


def _granted(box: SandboxSpec, allowed: SandboxAllowance) -> SandboxSpec:
    """The operator's entries stand in for paths beneath them, which a command could make links."""

    def roots(paths: tuple[str, ...], among: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(root for path in paths if (root := _root(path, among))))

    read = roots(box.read, (*allowed.read, *allowed.write))
    return replace(box, read=read, write=roots(box.write, allowed.write))


def _root(path: str, among: tuple[str, ...]) -> str | None:
    """The deepest of the operator's entries that holds a path."""

    def plain(name: str) -> PurePath:
        return PurePath(os.path.normpath(name if "\0" in name else os.path.expanduser(name)))

    holding = (root for root in among if plain(path).is_relative_to(plain(root)))
    return max(holding, key=lambda root: len(plain(root).parts), default=None)
