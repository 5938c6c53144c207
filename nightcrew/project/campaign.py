"""From a mission over many repositories to an ordinary project for each of them."""

import dataclasses
import os
import subprocess
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from common import sandbox
from common.base.errors import NightcrewError
from common.base.text import clip, uncoloured
from common.domain.mission.mission import (
    GATE_TO_DETECT,
    MOST_REPOSITORIES,
    Mission,
    Override,
)
from common.git.repository import Repository
from nightcrew.host import screen
from nightcrew.project.inputs import campaign_rules, ceilings, mission_file
from nightcrew.project.inputs.campaign_rules import identity_of, is_url, label_of
from nightcrew.project.inputs.flaw import quoted
from nightcrew.project.project import Project, base_of, nearest, open_project, repository_of
from nightcrew.project.survey.survey import Survey

_MOST_OUTPUT = MOST_REPOSITORIES * campaign_rules.LONGEST_ENTRY * 4


def for_repository(mission: Mission, label: str) -> Mission:
    """The ordinary mission for one of the repositories in its own `repo.each`."""
    for entry in mission.repo.each or ():
        if label_of(entry) == label:
            return _for_entry(mission, entry)
    raise NightcrewError(f"repo.each does not list {label}.")


def _for_entry(mission: Mission, entry: str) -> Mission:
    overrides, repo, proposal = mission.repo.override, mission.repo, mission.pull_request
    fitting = (one for name, one in overrides.items() if identity_of(name) == identity_of(entry))
    own = next(fitting, Override())
    setup = own.setup or repo.setup
    repo = replace(
        repo,
        **{"url" if is_url(entry) else "path": entry},
        each=None,
        each_from=None,
        override={},
        setup=setup,
        setup_env=repo.setup_env if setup else (),
        base=own.base or repo.base,
    )
    return replace(
        mission,
        repo=repo,
        judge=replace(mission.judge, gate=own.gate or mission.judge.gate),
        pull_request=proposal and replace(proposal, project=own.project or proposal.project),
    )


class Campaign:
    def __init__(self, file: Path, mission: Mission, *, fleet: bool) -> None:
        """Runs `repo.each_from`. On a `fleet`, each run gets its default ceiling from there."""
        self.file, self.fleet = nearest(file).absolute(), fleet
        self.mission, self.pooled = ceilings.with_pool(mission)
        self.notices: list[str] = []
        if not fleet:
            self.mission, default_budget = ceilings.with_ceiling(self.mission)
            self.notices += filter(None, [default_budget])
        repo = mission.repo
        entries = repo.each or _printed(repo.each_from or "", self.file.parent)
        self.notices += (
            f"Warning: {f}" for _, f in campaign_rules.unmatched(repo.override, entries)
        )
        # A URL's login is in the values alone.
        self._entries = {label_of(entry): entry for entry in entries}
        self._first_at: dict[Path, str] = {}
        for label in (label for label, entry in self._entries.items() if not is_url(entry)):
            self._first_at.setdefault(self._folder(label), label)
        self._mounts = cache(
            lambda: sandbox.choose(mission.sandbox, screen.say, models=False).mounts
        )

    @property
    def repositories(self) -> tuple[str, ...]:
        return tuple(self._entries)

    def reread(self, file: Path) -> None:
        """After a `reload`. The repositories stay, and so does what a schedule has allowed."""
        mission, pooled = ceilings.with_pool(mission_file.load(file, fleet=self.fleet))
        mission, _ = ceilings.with_ceiling(mission)
        if mission.name != self.mission.name or (pooled and not self.pooled):
            return
        self.mission = replace(mission, budget=self.mission.budget) if pooled else mission
        self.file = file

    def place_of(self, label: str) -> str:
        """The same for the spellings of one repository, whether it is listed or not."""
        if is_url(label):
            return identity_of(label).removesuffix(".git")
        return str(self._folder(label))

    def gives_gate(self, label: str) -> bool:
        return _for_entry(self.mission, self._entries[label]).judge.gate != GATE_TO_DETECT

    def open(self, label: str) -> Project:
        """Fetches the repository if it has a URL. Raises if it cannot have a run."""
        mission = _for_entry(self.mission, entry := self._entries[label])
        try:
            repository = repository_of(self.file, mission, update=True)
        except NightcrewError as error:
            key = "repo.each" if self.mission.repo.each else "repo.each_from"
            words = (
                str(error).replace("fetch repo.url", "fetch it").replace(", or set repo.path", "")
            )
            raise NightcrewError(words.replace("repo.url", key).replace("repo.path", key)) from None
        if not is_url(entry):
            self._require_own(label, repository)
        if not self.gives_gate(label):
            mission = self._with_detected_gate(label, mission, repository)
        project = open_project(self.file, fleet=self.fleet, mission=mission, repository=repository)
        # The campaign draws on a schedule's budgets for all of its runs.
        run_spec = replace(project.run_spec, repository=label)
        return dataclasses.replace(project, run_spec=run_spec, pooled=None)

    def _folder(self, path: str) -> Path:
        return (self.file.parent / os.path.expanduser(path)).resolve()

    def _require_own(self, label: str, repository: Repository) -> None:
        """Two runs of one name in one repository would contend for its branch."""
        folder = self._folder(label)
        if folder not in (repository.root.resolve(), repository.git_dir):
            raise NightcrewError(
                f"{folder} is no repository, but a folder of {repository.root}. List that instead."
            )
        first = self._first_at.setdefault(repository.git_dir, self._first_at[folder])
        if first != label:
            raise NightcrewError(f"It is the same repository as {first}. List it once.")

    def _with_detected_gate(self, label: str, mission: Mission, repository: Repository) -> Mission:
        """With all that `init` would write for that gate."""
        base, repo = base_of(repository, mission), mission.repo
        read = partial(repository.read, base) if repository.bare else None
        suite = Survey(repository.root, repository.tracked(base), read).suite(self._mounts)
        if suite is None:
            raise NightcrewError(
                "No test command was found in it. Set judge.gate, or add "
                f'[repo.override.{quoted(label)}], and below it gate = "make test".'
            )
        protect = (*suite.configuration, *repo.protect)
        return replace(
            mission,
            judge=replace(mission.judge, gate=suite.command),
            repo=replace(repo, setup=repo.setup or suite.setup, protect=protect),
            sandbox=replace(mission.sandbox, read=(*mission.sandbox.read, *suite.read)),
        )


def _printed(command: str, folder: Path) -> tuple[str, ...]:
    """The command is the user's own, so it has their environment and no sandbox."""

    def refusal(fault: str) -> NightcrewError:
        fix = "Correct it so that it prints one path or URL a line."
        return NightcrewError(f"repo.each_from {fault}. {fix}\n{errors}".rstrip())

    done = subprocess.run(
        ["sh", "-c", command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
    )
    errors = clip(uncoloured(done.stderr.decode(errors="replace")), 2000)
    if done.returncode:
        raise refusal(f"exited with {done.returncode}")
    text = uncoloured(done.stdout[:_MOST_OUTPUT].decode("utf-8-sig", errors="replace"))
    lines = (line.strip() for line in text.replace("\0", "\n").splitlines())
    entries = {identity_of(line): line for line in lines if line and not line.startswith("#")}
    if not entries:
        raise refusal("printed no repository")
    if len(entries) > MOST_REPOSITORIES or len(done.stdout) > _MOST_OUTPUT:
        raise NightcrewError(
            f"repo.each_from printed more than {MOST_REPOSITORIES:,} repositories. "
            "Divide them among several missions."
        )
    for entry in entries.values():
        if fault := campaign_rules.fault_in(entry):
            raise refusal(f"printed {quoted(label_of(entry))}, which {fault}")
    return tuple(entries.values())
