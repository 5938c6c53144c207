"""The bubblewrap sandbox: private mounts, processes and network."""

import os
from collections.abc import Container, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

from msgspec import Struct

from common.domain.mission.mission import SandboxSpec
from common.sandbox.base import SHELL, Layout, Sandbox
from common.sandbox.fixture import Fixture
from common.sandbox.outcome import SandboxBroken
from common.sandbox.view import PathAccess, View, enclosing
from common.sandbox.working_area import WorkingArea

# With bubblewrap's own init, bwrap exits while the tree is still dying. With this shell as
# process 1 it exits after the kernel has killed the rest. The parent-death signal is tied to the
# thread that starts bwrap: the event loop's, which outlives every command that it awaits.
_ISOLATION = ("--unshare-all", "--as-pid-1", "--die-with-parent", "--new-session")
_INIT = 'echo >&0 || exit; {}exec </dev/null; "$@"; exit'
_AWAIT_LISTENERS = "read -r _ || exit; "

_TEMP = Path("/tmp")
_BUILD_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")


class Bubblewrap(Sandbox):
    kind = "bubblewrap"
    mounts = True
    _private_network = True

    def __init__(self, spec: SandboxSpec, program: Path) -> None:
        super().__init__(spec)
        self._program = program

    def _describe(self) -> list[str]:
        return [
            "Commands run in bubblewrap, and see no process but their own.",
            "They can write to their worktree and to a private home and temp folder.",
            "They can read the system (/usr, /etc, /opt) and the toolchains on PATH, but not the "
            "rest of your home, your checkout or nightcrew's state.",
            "The network is open, services on this machine included."
            if self.spec.network
            else f"They have a private loopback and no other network, {self._exception()}.",
        ]

    def _lay_out(self, place: WorkingArea, view: View) -> Layout:
        return _Mounts(self._program, place, view)

    def _mount_points(self, place: WorkingArea) -> Container[str]:
        layout = self._layout(place)
        assert isinstance(layout, _Mounts)
        return layout.points


class _Mount(Struct, frozen=True):
    # What lies beneath it: nothing yet, the host's files, or files that commands have written.
    content: Literal["empty", "host", "shared", "scratch", "worktree"]
    option: str
    source: str | None = None
    shape: Literal["folder", "file", "link"] = "folder"


class _Step(Struct, frozen=True):
    path: str
    arguments: tuple[str, ...]
    beneath: str
    fixture: Fixture | None
    hides: bool


class _Mounts:
    def __init__(self, program: Path, place: WorkingArea, view: View) -> None:
        mounts = _mounts(place, view)
        root = _root(place, mounts)
        mounts[root] = _Mount("worktree", "--bind", str(place.worktree))
        for path in [path for path in mounts if _wants_writing(path, root, mounts[path])]:
            mounts |= _linked_entries(path, mounts.pop(path))
        for path, target in view.links.items():
            mounts.setdefault(path, _Mount("host", "--symlink", target, "link"))

        self.variables = {"TMPDIR": str(_TEMP)}
        # Sorted paths put every mount after those that it lies in.
        self._steps = [step for path in sorted(mounts) if (step := _step(path, mounts))]
        self.points = {
            "/".join((step.fixture.base, *step.fixture.parts[:depth]))
            for step in self._steps
            if step.fixture and step.beneath == "scratch"
            for depth in range(1, len(step.fixture.parts) + 1)
        }
        self._start = [str(program), *_ISOLATION, "--cap-drop", "ALL", "--chdir", str(root)]
        self._seal = () if Path("/") in mounts else ("--remount-ro", "/")

    def enter(self, network: bool, services: Sequence[str], undo: ExitStack) -> list[str]:
        argv = [*self._start, "--share-net"] if network else [*self._start]
        seals = [*self._seal]
        skipped: tuple[str, ...] = ()
        for step in self._steps:
            if step.path.startswith(skipped) or (step.hides and not os.path.lexists(step.path)):
                continue
            if step.beneath == "shared" and os.path.realpath(step.path) != step.path:
                raise SandboxBroken(
                    f"{step.path} lies in a folder of sandbox.write and has been replaced by a "
                    "link. Put it back, or narrow sandbox.write."
                )
            if step.fixture and step.beneath == "scratch":
                step.fixture.impose()
            elif step.fixture and not step.fixture.lend(undo):
                skipped += (f"{step.path}/",)
                continue
            argv += step.arguments
            if step.arguments[:1] == ("--tmpfs",):
                seals += ("--remount-ro", step.path)
        init = _INIT.format(_AWAIT_LISTENERS if services and not network else "")
        return [*argv, *seals, "--", SHELL, "-c", init, "sh"]


def _mounts(place: WorkingArea, view: View) -> dict[Path, _Mount]:
    mounts = {path: _mount(path, access) for path, access in view.access.items()}
    mounts[Path("/dev")] = _Mount("empty", "--dev")
    mounts[Path("/proc")] = _Mount("host", "--proc")
    if os.geteuid() == 0:
        # Kernel settings ask only for root's user id, and not for a capability.
        mounts[Path("/proc/sys")] = _Mount("host", "--ro-bind", "/proc/sys")
    mounts.setdefault(_TEMP, _Mount("scratch", "--bind", str(place.temp)))
    mounts[place.home] = _Mount("scratch", "--bind", str(place.home))
    return mounts


def _mount(path: Path, access: PathAccess) -> _Mount:
    shape: Literal["folder", "file"] = "folder" if os.path.isdir(path) else "file"
    match access:
        case PathAccess.READ:
            return _Mount("host", "--ro-bind-try", str(path), shape)
        case PathAccess.WRITE:
            return _Mount("shared", "--bind", str(path), shape)
        case PathAccess.HIDDEN if shape == "folder":
            return _Mount("empty", "--tmpfs")
        case PathAccess.HIDDEN:
            # A device on a mount that forbids devices cannot be opened.
            return _Mount("host", "--ro-bind", os.devnull, shape)


def _wants_writing(path: Path, root: Path, mount: _Mount) -> bool:
    """Vite, and so Vitest, cannot start without making folders in `node_modules`."""
    carried = path.name == "node_modules" and path.is_relative_to(root) and mount.content == "host"
    return carried and any(os.path.exists(path / name) for name in ("vite", "vitest"))


def _linked_entries(path: Path, mount: _Mount) -> dict[Path, _Mount]:
    """A folder of the worktree's own, with a link to each entry of the read-only one."""
    inner = path / ".carried" / path.name
    entries = [entry for entry in path.iterdir() if entry.name not in _BUILD_CACHES]
    # A link among these leads to a package of the repository, and must do so from here.
    scoped = [part for entry in entries if entry.name[0] == "@" for part in entry.glob("*")]
    mounts = {inner: mount}
    for entry in (*(entry for entry in entries if entry.name[0] != "@"), *scoped):
        target = os.readlink(entry) if entry.is_symlink() else inner / entry.relative_to(path)
        mounts[entry] = _Mount("host", "--symlink", str(target), "link")
    return mounts


def _root(place: WorkingArea, mounts: dict[Path, _Mount]) -> Path:
    """Where the worktree appears: at the checkout's path, so editable installs lead to it."""
    checkout = place.checkout
    if checkout is None:
        return place.worktree
    if os.path.isdir(checkout):
        return checkout
    # No mount point can be made among the host's files. With no checkout there is no trap.
    mounts.pop(checkout, None)
    outer = enclosing(checkout, mounts)
    return place.worktree if outer and mounts[outer].content in ("host", "shared") else checkout


def _step(path: Path, mounts: dict[Path, _Mount]) -> _Step | None:
    mount = mounts[path]
    arguments: tuple[str, ...] = (mount.option, *filter(None, [mount.source]), str(path))
    outer = enclosing(path, mounts)
    beneath = mounts[outer].content if outer else "empty"
    fixture = None
    if outer and beneath in ("scratch", "worktree"):
        # Bubblewrap would follow a planted link when it makes the mount point, so we make it.
        target = mount.source if mount.shape == "link" else None
        parts = path.relative_to(outer).parts
        fixture = Fixture(mounts[outer].source or "", parts, mount.shape, target or "")
        if target:
            arguments = ()
    elif mount.shape == "link" and beneath != "empty":
        return None
    hides = mount.option == "--tmpfs" or mount.source == os.devnull
    return _Step(str(path), arguments, beneath, fixture, hides)
