"""Where a command runs."""

from pathlib import Path

from msgspec import Struct


class WorkingArea(Struct, frozen=True):
    """The folders of one slot. It runs one command at a time."""

    worktree: Path  # writable; commands start at its root
    scratch: Path  # holds the private home and temp folder
    checkout: Path | None = None  # the user's; it need not exist on this host
    carry: tuple[str, ...] = ()  # relative to the checkout; read-only in the worktree
    read: tuple[Path, ...] = ()  # read-only, each at its own path

    @property
    def home(self) -> Path:
        return self.scratch / "home"

    @property
    def temp(self) -> Path:
        return self.scratch / "tmp"
