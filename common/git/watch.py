"""Asks the kernel which paths of a worktree were written to, so that git need not look at all.

Every folder is watched, whether or not git ignores it. The kernel's notes are read only between
commands, when nothing is writing, so a new folder is watched before anything more happens in it.
It misses what a command writes through a hard link that the command then hides.
"""

import ctypes
import os
import struct
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATE, _DELETE, _OVERFLOW, _FORGOTTEN = 0x100, 0x200, 0x4000, 0x8000
_ONLY_FOLDER, _DONT_FOLLOW, _IS_FOLDER = 1 << 24, 1 << 25, 1 << 30
_WRITES = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_NOTE = struct.Struct("iIII")

# The kernel's allowance is for each user, and their editor needs some of it too.
_WATCHES = threading.BoundedSemaphore(12)
_SHARE_OF_FOLDERS = 32


class WriteWatcher:
    def __init__(self, root: Path) -> None:
        self._root = os.path.realpath(bytes(root)) + b"/"
        self._descriptor: int | None = None
        self._refused = sys.platform != "linux"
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
        if (descriptor := _libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)) < 0:
            _WATCHES.release()
            return
        self._descriptor = descriptor
        self._cover([b""])
        if not self._folders:
            self.close()

    def _listen(self) -> None:
        new: list[bytes] = []
        with suppress(BlockingIOError):
            while self._descriptor is not None:
                self._take(os.read(self._descriptor, 65536), new)
        self._cover(new)

    def _take(self, notes: bytes, new: list[bytes]) -> None:
        at = 0
        while at < len(notes):
            number, what, _, length = _NOTE.unpack_from(notes, at)
            at += _NOTE.size + length
            if what & _OVERFLOW:
                self._touched = None
                new.append(b"")
            elif what & _FORGOTTEN:
                self._folders.pop(number, None)
            elif (folder := self._folders.get(number)) is not None:
                path = (folder + notes[at - length : at].rstrip(b"\0")).removesuffix(b"/")
                if self._touched is not None:
                    self._touched.add(path)
                if what == _DELETE:
                    self.deleted.add(path)
                elif what & _IS_FOLDER and what & (_CREATE | _MOVED_TO):
                    new.append(path + b"/")

    def _cover(self, folders: list[bytes]) -> None:
        """Watch these and all below them. A folder that has moved gets its new name."""
        seen: set[bytes] = set()
        while folders and self._descriptor is not None:
            folder = folders.pop()
            path = (self._root + folder).removesuffix(b"/")
            if folder in seen or os.path.realpath(path) != path or not os.path.isdir(path):
                continue
            seen.add(folder)
            flags = _WRITES | _ONLY_FOLDER | _DONT_FOLLOW
            number = _libc().inotify_add_watch(self._descriptor, path, flags)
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
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


@cache
def _most_folders() -> int:
    try:
        return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // _SHARE_OF_FOLDERS
    except (OSError, ValueError):
        return 256
