"""What set-up has made for one run on this host. The host's processes share it; no command sees it.

A result is a folder that appears and disappears by one rename, and never changes in between.
"""

import hashlib
import json
import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from common.base import files
from common.git.cache import Cache
from common.git.reads import Reads
from common.git.set_up import Output
from common.runtime.workspaces import set_up_files
from common.runtime.workspaces.worktree_root import SharedFolder, new_name

MOST_RESULTS = 4

_RECORD = "record.json"


class Result(NamedTuple):
    reads: Reads
    made: Output
    # The worktree's folder that it was made in, and the files that name that folder.
    origin: Path
    located: list[str]
    # Why it works only there, if so.
    fixed: str


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:20]


class SetUpStore:
    """A `key` is a digest of all that set-up depends on besides the commit."""

    def __init__(self, cache: Cache) -> None:
        self._cache, self._opening = cache, threading.Lock()
        self._shared: SharedFolder | None = None

    def find(self, key: str, commit: str, folder: Path) -> tuple[Path, Result] | None:
        for stored, result in self._results(key):
            usable = not result.fixed or result.origin == folder
            if usable and result.reads.hold_for(self._cache, commit):
                return stored, result
        return None

    def restore(self, stored: Path, result: Result, folder: Path) -> bool:
        """False if the result was removed meanwhile, or the copy failed, perhaps half way."""
        with suppress(OSError):
            os.utime(stored)
            parts = [name for name in os.listdir(stored) if name != _RECORD]
            if set_up_files.copy(stored, parts, folder) and stored.exists():
                set_up_files.relocate(folder, result.located, result.origin)
                return True
        return False

    def keep(self, key: str, result: Result, paths: list[str]) -> None:
        """If it cannot be kept, as on a full disk, set-up runs again the next time."""
        # Drafts and removals lie beside the worktree, and so go with it if this process dies.
        draft = result.origin / "draft"
        with suppress(OSError):
            files.make_empty(str(draft))
            if set_up_files.copy(result.origin, paths, draft):
                (draft / _RECORD).write_text(_encoded(result))
                draft.rename(self._folder() / f"{key}.{new_name()}.result")
        files.remove(draft)
        for old in self._latest_first("*")[MOST_RESULTS:]:
            with suppress(OSError):
                old.rename(draft)
                files.remove(draft)

    def note_fixed(self, key: str) -> None:
        """Nobody need wait for a set-up whose result will serve only its own worktree."""
        (self._folder() / f"{key}.fixed").touch()

    def turn(self, key: str, commit: str) -> str | None:
        """A name that is the same for the set-ups of which one will probably do for all."""
        if (self._folder() / f"{key}.fixed").exists():
            return None
        latest = [result.reads.seen_in(self._cache, commit) for _, result in self._results(key)[:1]]
        return digest(key, latest)

    def take(self, turn: str) -> IO[bytes] | None:
        return files.try_lock(self._folder() / f"{turn}.turn")

    def close(self) -> None:
        if self._shared:
            self._shared.close()

    def _folder(self) -> Path:
        with self._opening:
            self._shared = self._shared or SharedFolder(f"set-up {self._cache.path}")
            return self._shared.folder

    def _results(self, key: str) -> list[tuple[Path, Result]]:
        found = []
        for stored in self._latest_first(key):
            with suppress(FileNotFoundError):
                found.append((stored, _decoded((stored / _RECORD).read_text())))
        return found

    def _latest_first(self, key: str) -> list[Path]:
        used = {}
        for stored in self._folder().glob(f"{key}.*.result"):
            with suppress(FileNotFoundError):
                used[stored] = stored.stat().st_mtime_ns
        return sorted(used, key=used.__getitem__, reverse=True)


def _encoded(result: Result) -> str:
    """The standard library's JSON takes file names that are not UTF-8."""
    (commit, paths), made, origin, located, fixed = result
    read = None if paths is None else list(map(os.fsdecode, paths))
    return json.dumps([commit, read, *made, str(origin), located, fixed])


def _decoded(text: str) -> Result:
    commit, read, paths, folders, origin, located, fixed = json.loads(text)
    reads = Reads(commit, None if read is None else frozenset(map(os.fsencode, read)))
    return Result(reads, Output(tuple(paths), tuple(folders)), Path(origin), located, fixed)
