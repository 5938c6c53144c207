"""What a command may see of the host. Each kind of sandbox enforces this in its own way."""

import os
import stat
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import Self

from common.base.errors import NightcrewError
from common.base.home import home
from common.domain.mission.mission import SandboxSpec
from common.sandbox import toolchains
from common.sandbox.environment import certificate_paths
from common.sandbox.working_area import WorkingArea

SETTINGS = "/etc"

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt"),
    *("/nix/store", "/gnu/store", "/sys/devices/system/cpu"),
    # These are often links into /run.
    *("/etc/resolv.conf", "/etc/hosts", "/etc/localtime"),
)
_CGROUPS = Path("/sys/fs/cgroup")
_MOST_LINKS = 40


class PathAccess(Enum):
    HIDDEN = "hidden"
    READ = "read"
    WRITE = "write"


class View:
    """Access by real path, where the deepest entry wins and the default is hidden.

    `links` holds the symbolic links on the way to those paths, so that each can also be
    reached by the name that the user knows it under.
    """

    def __init__(self, private: Path) -> None:
        self.access: dict[Path, PathAccess] = {}
        self.links: dict[Path, str] = {}
        self._private = private
        self._named: set[Path] = set()

    @classmethod
    def of_host(cls, spec: SandboxSpec, tools: toolchains.Toolchains) -> Self:
        """The part that is the same for every command."""
        view = cls(home())
        for folder in toolchains.user_homes():
            # Service accounts have homes such as / and /usr/sbin.
            if folder.name not in ("", "usr", "bin", "sbin"):
                view.access[folder] = PathAccess.HIDDEN
        if os.geteuid() == 0:
            # Root owns these, so it needs no capability to read them.
            view.access |= dict.fromkeys(_restricted(SETTINGS), PathAccess.HIDDEN)
        for name in _SYSTEM:
            view._show(Path(name), PathAccess.READ)
        # Runtimes read a container's limits here. The old layout is a dozen mounts, too slow.
        if os.path.exists(_CGROUPS / "cgroup.controllers"):
            view._show(_CGROUPS, PathAccess.READ)
        for path in dict.fromkeys((*tools.paths, *tools.offline.values(), *certificate_paths())):
            view._offer(path)
        for name in spec.read:
            if os.path.exists(venv := Path(os.path.expanduser(name), "pyvenv.cfg")):
                for path in toolchains.needs(venv.with_name("bin")):
                    view._offer(path)
            view._grant("read", name, PathAccess.READ)
        for name in spec.write:
            view._grant("write", name, PathAccess.WRITE)
        view.access[view._private] = PathAccess.HIDDEN
        return view

    def with_checkout(self, checkout: Path | None, carry: tuple[str, ...]) -> "View":
        """Hide the checkout, but for what is carried and the toolchains installed inside it."""
        view = self._copy()
        if checkout is None:
            return view
        real = view._follow(checkout)
        carried = [real / name for name in carry]
        for path in carried:
            for needed in toolchains.needs(path / "bin"):
                view._offer(needed)
        for path in [path for path in view.access if path.is_relative_to(real)]:
            kept = view.access[path] is PathAccess.HIDDEN or path in self._named
            if not (kept or toolchains.is_installation(path) or _is_foreign(path, real)):
                del view.access[path]
        for path in carried:
            view._offer(path)
        view.access[real] = PathAccess.HIDDEN
        return view

    def with_place(self, place: WorkingArea) -> "View":
        """Add a slot's own read-only paths, and drop every entry that changes nothing."""
        view = self._copy()
        for path in place.read:
            view._show(path, PathAccess.READ)
        entries, view.access = view.access, {}
        for path in sorted(entries):
            outer = enclosing(path, view.access)
            if entries[path] is not (view.access[outer] if outer else PathAccess.HIDDEN):
                view.access[path] = entries[path]
        return view

    def shows(self, real: Path) -> bool:
        entry = real if real in self.access else enclosing(real, self.access)
        return entry is not None and self.access[entry] is not PathAccess.HIDDEN

    def _copy(self) -> "View":
        view = View(self._private)
        view.access, view.links, view._named = {**self.access}, {**self.links}, self._named
        return view

    def _grant(self, key: str, name: str, access: PathAccess) -> None:
        path = Path(os.path.abspath(os.path.expanduser(name)))
        real = Path(os.path.realpath(path))
        if real.is_relative_to(self._private):
            raise NightcrewError(
                f"sandbox.{key} names {name}, which is in nightcrew's own state folder. "
                "Commands may not use that; remove the entry."
            )
        if access is PathAccess.WRITE and not os.path.exists(real):
            raise NightcrewError(
                f"sandbox.write names {name}, which does not exist. Create it or remove the entry."
            )
        self._named.add(real)
        self._show(path, access)

    def _offer(self, path: Path) -> None:
        """Show a path that we inferred, unless that would give away more than a toolchain."""
        real = Path(os.path.realpath(path))
        if self.access.get(real) is PathAccess.WRITE:
            self._follow(path)
        elif not (toolchains.is_mixed(real) or real.is_relative_to(self._private)):
            self._show(path, PathAccess.READ)

    def _show(self, path: Path, access: PathAccess) -> None:
        if os.path.exists(path):
            self.access[self._follow(path)] = access

    def _follow(self, path: Path) -> Path:
        """Resolve a path, and note each link on the way."""
        real, ahead, hops = Path("/"), list(reversed(path.absolute().parts)), 0
        while ahead:
            part = ahead.pop()
            real = real.parent if part == ".." else real / part
            if hops < _MOST_LINKS and os.path.islink(real):
                hops += 1
                self.links[real] = target = os.readlink(real)
                ahead += reversed(Path(target).parts)
                real = real.parent
        return real


def enclosing(path: Path, entries: Mapping[Path, object]) -> Path | None:
    """The deepest entry that lies above a path."""
    return next((parent for parent in _parents(path) if parent in entries), None)


@lru_cache(1024)
def _parents(path: Path) -> tuple[Path, ...]:
    """Every worktree of a process asks about nearly the same paths."""
    return tuple(path.parents)


def _is_foreign(path: Path, checkout: Path) -> bool:
    """In a checkout that holds the user's home, toolchains are not part of the repository."""
    homes = toolchains.user_homes()
    return any(home.is_relative_to(checkout) and path.is_relative_to(home) for home in homes)


def _restricted(folder: str) -> Iterator[Path]:
    """What an ordinary user could not read beneath a folder."""
    try:
        entries = [(entry.path, entry.stat(follow_symlinks=False)) for entry in os.scandir(folder)]
    except OSError:
        return
    for path, status in entries:
        if not status.st_mode & stat.S_IROTH:
            yield Path(path)
        elif stat.S_ISDIR(status.st_mode):
            yield from _restricted(path)
