"""Asks the kernel which paths of a worktree were written to, so that git need not look at all.

Every folder is watched, whether or not git ignores it. The kernel's notes are read only between
commands, when nothing is writing, so a new folder is watched before anything more happens in it.
It misses what a command writes through a hard link that the command then hides.
"""

import os
import threading
from functools import cache
from pathlib import Path

from common.git import inotify
from common.git.inotify import ATTRIB, CLOSE_WRITE, CREATE, DELETE, MODIFY, MOVED_FROM, MOVED_TO

_WRITES = MODIFY | ATTRIB | CLOSE_WRITE | MOVED_FROM | MOVED_TO | CREATE | DELETE

# The kernel's allowance is for each user, and their editor needs some of it too.
_WATCHES = threading.BoundedSemaphore(12)
_SHARE_OF_FOLDERS = 32


class WriteWatcher:
    def __init__(self, root: Path) -> None:
        self._root = os.path.realpath(bytes(root)) + b"/"
        self._descriptor: int | None = None
        self._refused = False
        self._folders: dict[int, bytes] = {}
        # None while it is not known. Deleted files are listed a second time, apart.
        self._touched: set[bytes] | None = None
        self.deleted: set[bytes] = set()

    def touched(self) -> set[bytes] | None:
        """Each path that may differ from when `clear` was called. None if that is not known."""
        self._listen()
        return self._touched

    def clear(self) -> None:
        if self._descriptor is None and not self._refused:
            self._open()
        self._listen()
        self._touched = None if self._descriptor is None else set()
        self.deleted.clear()

    def close(self) -> None:
        """From now on nothing is known."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            _WATCHES.release()
        self._descriptor, self._touched, self._refused = None, None, True
        self._folders.clear()

    def _open(self) -> None:
        self._refused = True
        if not _WATCHES.acquire(blocking=False):
            return
        if (descriptor := inotify.start()) is None:
            _WATCHES.release()
            return
        self._descriptor = descriptor
        self._cover([b""])
        if not self._folders:
            self.close()

    def _listen(self) -> None:
        new: list[bytes] = []
        for number, what, name in inotify.notes(self._descriptor):
            if what & inotify.OVERFLOW:
                self._touched = None
                new.append(b"")
            elif what & inotify.FORGOTTEN:
                self._folders.pop(number, None)
            elif (folder := self._folders.get(number)) is not None:
                path = (folder + name).removesuffix(b"/")
                if self._touched is not None:
                    self._touched.add(path)
                if what == DELETE:
                    self.deleted.add(path)
                elif what & inotify.IS_FOLDER and what & (CREATE | MOVED_TO):
                    new.append(path + b"/")
        self._cover(new)

    def _cover(self, folders: list[bytes]) -> None:
        """Watch these and all below them. A folder that has moved gets its new name."""
        seen: set[bytes] = set()
        while folders and self._descriptor is not None:
            folder = folders.pop()
            path = (self._root + folder).removesuffix(b"/")
            if folder in seen or os.path.realpath(path) != path or not os.path.isdir(path):
                continue
            seen.add(folder)
            number = inotify.watch(self._descriptor, path, _WRITES)
            self._folders[number] = folder
            try:
                with os.scandir(path) as entries:
                    inner = [e.name for e in entries if e.is_dir(follow_symlinks=False)]
            except OSError:
                number = -1
            if number < 0 or len(self._folders) > _most_folders():
                self.close()
            else:
                folders += (folder + name + b"/" for name in inner)


@cache
def _most_folders() -> int:
    try:
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // _SHARE_OF_FOLDERS
    except (OSError, ValueError):
        return 256
