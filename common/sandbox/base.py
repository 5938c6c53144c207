"""What every kind of sandbox does for a command."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from pathlib import Path
from types import MappingProxyType
from typing import ClassVar, Protocol

from msgspec.structs import replace

from common.base import files
from common.base.errors import NightcrewError
from common.domain.mission.mission import SandboxSpec
from common.sandbox import environment, exposure, tmpfs
from common.sandbox.excerpt import KEPT_BYTES
from common.sandbox.fixture import Fixture
from common.sandbox.hosts import Hosts
from common.sandbox.limits import Limits, LimitWatcher
from common.sandbox.outcome import Outcome, SandboxBroken
from common.sandbox.process import supervise
from common.sandbox.proxy import Proxy
from common.sandbox.services import Listeners, Service
from common.sandbox.toolchains import Toolchains
from common.sandbox.view import PathAccess, View
from common.sandbox.working_area import WorkingArea

SHELL = "/bin/sh"

# Linux refuses a single argument of 128 KB.
_LONGEST_ARGUMENT = 100_000
_CANNOT_EXECUTE = 126
# More than a process has slots, or each layout would be forgotten just before its next use.
_PLACES = 8192
_JAVA_OPTIONS = "JAVA_TOOL_OPTIONS"


class Layout(Protocol):
    """How one kind of sandbox sets up one place. Worked out once, entered for each command."""

    @property
    def variables(self) -> Mapping[str, str]: ...

    def enter(self, network: bool, services: Sequence[str], undo: ExitStack) -> list[str]:
        """Prepare the folders, and return the supervisor's arguments up to the command's.

        `services` are the addresses that stay open if the network is closed.
        """


class Sandbox(ABC):
    kind: ClassVar[str]
    # Whether the worktree appears at the checkout's path.
    mounts: ClassVar[bool] = False
    # Whether a command with a closed network has a network namespace of its own.
    _private_network: ClassVar[bool] = False
    # The machine's folders that this kind leaves writable, whatever the mission says.
    _left_open: ClassVar[tuple[Path, ...]] = ()

    def __init__(self, spec: SandboxSpec) -> None:
        self.spec = spec
        self._limits = Limits.of(spec)
        self._tools = Toolchains(confined=self.kind != "none")
        self._inherited = self._tools.variables | environment.inherited(spec.env)
        self._network_settings = environment.network_settings(proxies=not spec.hosts)
        self._hosts = Hosts(spec.hosts)
        # Services are reached directly, so they avoid an address that goes through the proxy.
        free = (f"127.0.0.{n}" for n in range(1, 255) if not self._hosts.name(f"127.0.0.{n}"))
        self._service_host = next(free, "127.0.0.1")
        self._view = lru_cache(16)(View.of_host(spec, self._tools).with_checkout)
        self._layout = lru_cache(_PLACES)(self._lay_out_place)
        self._scratch = lru_cache(_PLACES)(_Scratch)
        self._in_memory = lru_cache(_PLACES)(self._memory_backed)

    def describe(self) -> list[str]:
        """What is in force and what it leaves open, in plain sentences."""
        spec = self.spec
        extras = (("read", spec.read), ("write", spec.write), ("use the variables", spec.env))
        return [
            *self._describe(),
            *exposure.of_hosts(self._hosts),
            *(f"Commands may also {verb} {', '.join(names)}." for verb, names in extras if names),
            *exposure.of_keys(spec),
            self._limits.describe(),
        ]

    def hides(self, real: Path, place: WorkingArea) -> bool:
        """Whether commands cannot read this path of the host's."""
        present = _present(place, ())
        return not self._view(present.checkout, present.carry).shows(real)

    def has_program(self, name: str, place: WorkingArea) -> bool:
        found = shutil.which(name, path=self._inherited.get("PATH"))
        return found is not None and not self.hides(Path(found).resolve(), place)

    def passes(self, variable: str) -> bool:
        """Whether commands get this variable of the host's."""
        return variable in self._inherited

    def wipe(self, place: WorkingArea, *, home: bool) -> None:
        """Remove all that commands left in the temp folder, and perhaps in the home."""
        scratch, spared = self._scratch(place), self._mount_points(_present(place, ()))
        for folder in (scratch.temp, scratch.home) if home else (scratch.temp,):
            files.make_empty(folder, spared)

    async def run(
        self,
        command: str,
        place: WorkingArea,
        *,
        time_limit: float,
        env: Mapping[str, str] = MappingProxyType({}),
        network: bool = False,
        services: Sequence[Service] = (),
        keep_stdout: bool = False,
        kept: int = KEPT_BYTES,
    ) -> Outcome:
        """Run `sh -c command` at the worktree's root. Nothing that it starts outlives the call.

        `network` opens the network, unless `sandbox.hosts` bounds it.
        """
        if not _is_passable(command):
            problem = "sh: the command holds a NUL or a character that is not valid Unicode\n"
            return Outcome(_CANNOT_EXECUTE, problem, timed_out=False, seconds=0.0)
        network = self.spec.network or (network and not self.spec.hosts)
        proxy = Proxy(self._hosts) if self.spec.hosts and not network else None
        downloads = network or proxy is not None
        try:
            with ExitStack() as undo:
                scratch = self._scratch(place)
                scratch.impose()
                shell, script = _shell(command, place, undo)
                present = _present(place, script)
                layout = self._layout(present)
                if not downloads:
                    self._lend_offline(scratch.home, undo)
                listeners = Listeners(
                    [*services, proxy] if proxy else services,
                    self._service_host,
                    undo,
                    private=self._private_network and not network,
                )
                variables = {
                    **(self._network_settings if downloads else environment.OFFLINE),
                    # uv would reinstall the project into an environment that is read-only.
                    **({"UV_NO_SYNC": "1"} if ".venv" in present.carry else {}),
                    **scratch.variables,
                    **self._inherited,
                    **layout.variables,
                    **env,
                }
                variables = _with_services(variables, listeners.variables)
                argv = [*layout.enter(network, listeners.addresses, undo), *shell]
                watch = LimitWatcher(self._limits, self._in_memory(present))
                supervised = partial(
                    supervise,
                    argv,
                    variables,
                    watch,
                    time_limit=lambda: time_limit + listeners.waited(),
                    keep_stdout=keep_stdout,
                    kept=kept,
                )
                outcome = await listeners.serve_during(supervised)
        except OSError as error:
            raise SandboxBroken(f"The sandbox did not start: {error}") from error
        if not (proxy and proxy.failures):
            return outcome
        output = "\n".join((outcome.output, *proxy.failures, ""))
        return replace(outcome, output=output, proxy_failures=tuple(proxy.failures))

    def _exception(self) -> str:
        """To a closed network."""
        return "except for sandbox.hosts" if self.spec.hosts else "except in repo.setup"

    @abstractmethod
    def _describe(self) -> list[str]: ...

    @abstractmethod
    def _lay_out(self, place: WorkingArea, view: View) -> Layout:
        """The place's worktree, scratch folder and checkout are real paths."""

    def _mount_points(self, place: WorkingArea) -> Container[str]:
        """The folders in the scratch folder that every command is given."""
        return ()

    def _lay_out_place(self, place: WorkingArea) -> Layout:
        view = self._view(place.checkout, place.carry).with_place(place)
        checkout = Path(os.path.realpath(place.checkout)) if place.checkout else None
        return self._lay_out(
            WorkingArea(place.worktree.resolve(), place.scratch.resolve(), checkout), view
        )

    def _memory_backed(self, place: WorkingArea) -> tuple[str, ...]:
        shown = self._view(place.checkout, place.carry).access
        named = (path for path, access in shown.items() if access is PathAccess.WRITE)
        return tmpfs.among([place.worktree, place.scratch, *named, *self._left_open])

    def _lend_offline(self, home: str, undo: ExitStack) -> None:
        for name, path in self._tools.offline.items():
            Fixture(home, tuple(name.split("/")), "link", str(path)).lend(undo)


class _Scratch:
    """A place's home and temp folder. Commands can replace these, but not the folder above."""

    def __init__(self, place: WorkingArea) -> None:
        self._folder = os.path.realpath(place.scratch)
        self._names = place.home.name, place.temp.name
        self.home, self.temp = (f"{self._folder}/{name}" for name in self._names)
        # Java takes the home from the password file, whatever HOME says.
        maven = {} if " " in self.home else {"MAVEN_OPTS": f"-Duser.home={self.home}"}
        self.variables = {"HOME": self.home, "GRADLE_USER_HOME": f"{self.home}/.gradle", **maven}

    def impose(self) -> None:
        if not os.path.isdir(self._folder):
            os.makedirs(self._folder, exist_ok=True)
        for name in self._names:
            Fixture(self._folder, (name,), "folder").impose()


def _with_services(variables: dict[str, str], added: Mapping[str, str]) -> dict[str, str]:
    """A service's variables replace those of the same name, but its Java options join the rest."""
    java = " ".join(filter(None, (variables.get(_JAVA_OPTIONS), added.get(_JAVA_OPTIONS))))
    return {**variables, **added, **({_JAVA_OPTIONS: java} if java else {})}


def _is_passable(command: str) -> bool:
    try:
        return b"\0" not in os.fsencode(command)
    except UnicodeEncodeError:
        return False


def _shell(command: str, place: WorkingArea, undo: ExitStack) -> tuple[list[str], tuple[Path, ...]]:
    """The shell's arguments, and the file that it has to read if the command is a long one."""
    encoded = os.fsencode(command)
    if len(encoded) <= _LONGEST_ARGUMENT:
        return [SHELL, "-c", "--", command], ()
    script = place.scratch.resolve() / "command.sh"
    script.unlink(missing_ok=True)
    undo.callback(script.unlink, missing_ok=True)
    script.write_bytes(encoded)
    return [SHELL, str(script)], (script,)


def _present(place: WorkingArea, script: tuple[Path, ...]) -> WorkingArea:
    """The place without the paths that this host lacks just now."""
    for name in place.carry:
        if os.path.isabs(name) or ".." in name.split("/") or os.path.normpath(name) == ".":
            raise NightcrewError(
                f"repo.carry names {name}, which is not a path inside the repository. "
                "Write it relative to the repository's root, or move it to sandbox.read."
            )
    checkout = place.checkout
    carry = tuple(name for name in place.carry if checkout and os.path.exists(checkout / name))
    read = tuple(filter(os.path.exists, place.read))
    return WorkingArea(place.worktree, place.scratch, checkout, carry, (*read, *script))
