"""Which files of a commit a command has read, and so for which commits it would do the same.

A command that starts from two trees acts alike in both until it first opens a file that differs.
The kernel reports that opening to this process, so the command cannot hide it. What a command can
learn without opening a file is taken to be read: every path and mode, where links lead, and which
files are empty. Sizes and times are not.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import NamedTuple

from common.base.threads import blocking
from common.domain.mission.run_spec import NOBODY
from common.domain.mission.task import Change
from common.git import inotify, plain
from common.git.cache import Cache
from common.git.objects import TreeEntry, blob_name
from common.git.trees import TreeEdit, edited, folders_of

_EMPTY, _BLANK = blob_name(b""), b"\n"
_GIT = b".git/"


class Reads(NamedTuple):
    commit: str
    # None if it read git's own files, which tell every commit apart, or if nothing is known.
    paths: frozenset[bytes] | None

    def hold_for(self, cache: Cache, commit: str) -> bool:
        if commit == self.commit or self.paths is None:
            return commit == self.commit
        edits = cache.edits(Change(self.commit, commit))
        return all(map(_only_contents, edits)) and not self.among(edits)

    def among(self, edits: Iterable[TreeEdit]) -> list[bytes]:
        """The edited paths that were read, or may have been."""
        return [
            path
            for path, old, new in edits
            if self.paths is None
            or path in self.paths
            # It decides how other files are checked out.
            or path.rpartition(b"/")[2] == b".gitattributes"
            or not all(plain.is_file(side) for side in (old, new) if side)
        ]

    def seen_in(self, cache: Cache, commit: str) -> object:
        """What would be read in this commit. It is the same in those for which one run will do."""
        if self.paths is None:
            return commit
        edits = cache.edits(Change(self.commit, commit))
        read = set(self.among(edits))
        reshaped = [edit.path for edit in edits if not _only_contents(edit)]
        return reshaped, [edit for edit in edits if edit.path in read]


def without_contents(cache: Cache, change: Change) -> str:
    """A commit that a command can tell from the change's only by opening an edited file.

    It holds nothing that the change wrote: an edited file is as in the base, and a new one blank.
    """
    objects, reshaped = cache.objects, []
    for path, old, new in cache.edits(change):
        if new is None:
            reshaped.append(TreeEdit(path, old, None))
        elif plain.is_file(new) and not _only_contents(TreeEdit(path, old, new)):
            blank = objects.write("blob", b"" if new.sha == _EMPTY else _BLANK)
            reshaped.append(TreeEdit(path, old, TreeEntry(new.mode, blank)))
    if not reshaped:
        return change.base
    tree = edited(objects, objects.tree_of(change.base), reshaped)
    return objects.write_commit(tree, change.base, NOBODY, 0, "without contents")


@asynccontextmanager
async def watching(cache: Cache, root: Path, commit: str) -> AsyncIterator[Callable[[], Reads]]:
    """For a worktree that is at `commit`. Call what it gives once the command has ended."""
    with closing(_Watcher(root)) as watcher:
        await blocking(lambda: watcher.begin(cache.entries(commit)))
        loop, descriptor = asyncio.get_running_loop(), watcher.descriptor
        # The kernel keeps only so many notes, and a build opens more files than that.
        if descriptor is not None:
            loop.add_reader(descriptor, watcher.listen)
        try:
            yield lambda: Reads(commit, watcher.opened())
        finally:
            if descriptor is not None:
                loop.remove_reader(descriptor)


class _Watcher:
    def __init__(self, root: Path) -> None:
        self._root, self.descriptor = bytes(root) + b"/", inotify.start()
        self._folders: dict[int, bytes] = {}
        self._before: dict[bytes, object] = {}
        self._opened: set[bytes] = set()
        self._complete = self.descriptor is not None

    def begin(self, tracked: Iterable[bytes]) -> None:
        if self.descriptor is None:
            return
        self._before = {path: self._identity(path) for path in tracked}
        folders = {folder + b"/" for path in self._before for folder in folders_of(path)}
        for folder in (b"", _GIT, *folders):
            number = inotify.watch(self.descriptor, self._root + folder, inotify.OPEN)
            self._folders[number] = folder
            self._complete &= number >= 0

    def listen(self) -> None:
        for number, what, name in inotify.notes(self.descriptor):
            folder = self._folders.get(number, b"")
            if what & inotify.OVERFLOW or (folder == _GIT and not what & inotify.IS_FOLDER):
                self._complete = False
            elif folder + name in self._before:
                self._opened.add(folder + name)

    def opened(self) -> frozenset[bytes] | None:
        self.listen()
        if not self._complete:
            return None
        # A file that was moved or linked can be opened by another name, or be in the result.
        moved = (path for path, before in self._before.items() if self._identity(path) != before)
        return frozenset((*self._opened, *moved))

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)

    def _identity(self, path: bytes) -> object:
        try:
            status = os.lstat(self._root + path)
        except OSError:
            return None
        return status.st_ino, status.st_nlink, status.st_ctime_ns


def _only_contents(edit: TreeEdit) -> bool:
    _, old, new = edit
    return bool(old and new and old.mode == new.mode and _EMPTY not in (old.sha, new.sha))
