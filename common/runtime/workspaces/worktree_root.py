"""Folders that last only as long as the processes that use them, and removing the others."""

import fcntl
import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import IO

from common.base import files
from common.base.home import home

_NAME_DIGITS = 10


def worktrees_folder() -> Path:
    folder = home() / "worktrees"
    folder.mkdir(exist_ok=True)
    return folder


def new_name() -> str:
    """All names have one length, so one worktree's path can replace another's in any file."""
    return os.urandom(_NAME_DIGITS // 2).hex()


def _name_for(owner: str) -> str:
    return hashlib.sha256(os.fsencode(owner)).hexdigest()[:_NAME_DIGITS]


def sweep() -> None:
    """Remove the folders of processes that have died. A living one holds its lock."""
    for mark in worktrees_folder().glob("*.lock"):
        _remove_if_unused(mark)
    for draft in worktrees_folder().glob("*.new"):
        if held := files.try_lock(draft):
            with held:
                if _is_at(held, draft):
                    draft.unlink()


def _remove_if_unused(mark: Path) -> None:
    if held := files.try_lock(mark):
        with held:
            if _is_at(held, mark):
                held.truncate(0)
                files.remove(mark.with_suffix(""))
                mark.unlink(missing_ok=True)


def _is_at(held: IO[bytes], path: Path) -> bool:
    """Whether a locked file is still the one at its path: a sweep may have removed it first."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(held.fileno()), path.stat())
    return False


class WorktreeRoot:
    """A folder for one process's worktrees, which `sweep` removes if the process cannot."""

    def __init__(self, owner: str) -> None:
        self.folder = worktrees_folder() / _name_for(owner)
        self._mark = self.folder.with_suffix(".lock")
        # The lock is taken under another name, so that a sweep never finds it free.
        draft = self.folder.with_suffix(".new")
        while not _is_at(held := files.lock(draft), draft):
            held.close()
        self._held = held
        draft.replace(self._mark)
        files.remove(self.folder)

    def close(self) -> None:
        files.remove(self.folder)
        self._mark.unlink(missing_ok=True)
        self._held.close()


class SharedFolder:
    """A folder that processes hold together. The last to leave removes it, or else `sweep` does.

    The first to come empties it, so nothing in it is older than a power cut. Its lock file is
    empty until that is done, and again from when its removal begins.
    """

    def __init__(self, owner: str) -> None:
        self.folder = worktrees_folder() / _name_for(owner)
        self._mark = self.folder.with_suffix(".lock")
        while True:
            held = self._held = self._mark.open("ab", buffering=0)
            with suppress(BlockingIOError):
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if _is_at(held, self._mark):
                    held.truncate(0)
                    files.make_empty(str(self.folder))
                    held.write(b"in use")
            fcntl.flock(held, fcntl.LOCK_SH)
            if _is_at(held, self._mark) and os.fstat(held.fileno()).st_size:
                return
            held.close()

    def close(self) -> None:
        self._held.close()
        _remove_if_unused(self._mark)
