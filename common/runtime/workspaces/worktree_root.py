"""Each process's folder of worktrees, and removing those of processes that have died."""

import os
from contextlib import suppress
from pathlib import Path
from typing import IO

from common.base import files
from common.base.home import home


def worktrees_folder() -> Path:
    folder = home() / "worktrees"
    folder.mkdir(exist_ok=True)
    return folder


def sweep() -> None:
    """Remove the worktrees of processes that have died. A living one holds its lock."""
    for mark in worktrees_folder().glob("*.lock"):
        if held := files.try_lock(mark):
            with held:
                files.remove(mark.with_suffix(""))
                mark.unlink(missing_ok=True)
    for draft in worktrees_folder().glob("*.new"):
        if held := files.try_lock(draft):
            with held:
                if _is_at(held, draft):
                    draft.unlink()


def _is_at(held: IO[bytes], path: Path) -> bool:
    """Whether a locked file is still the one at its path: a sweep may have removed it first."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(held.fileno()), path.stat())
    return False


class WorktreeRoot:
    """A folder for one process's worktrees, which `sweep` removes if the process cannot."""

    def __init__(self, owner: str) -> None:
        self.folder = worktrees_folder() / owner
        self._mark = self.folder.with_name(f"{owner}.lock")
        # The lock is taken under another name, so that a sweep never finds it free.
        draft = self.folder.with_name(f"{owner}.new")
        while not _is_at(held := files.lock(draft), draft):
            held.close()
        self._held = held
        draft.replace(self._mark)
        files.remove(self.folder)

    def close(self) -> None:
        files.remove(self.folder)
        self._mark.unlink(missing_ok=True)
        self._held.close()
