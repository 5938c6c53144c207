"""Finds what was written to in a small worktree by looking at every file, as git would.

For a few hundred files that costs less than starting git. No command can hide from it, since none
can set the time of an inode's last change.
"""

import hashlib
import os
import stat
import time
from pathlib import Path

MOST_ENTRIES, _MOST_YOUNG_BYTES = 600, 4_000_000
# A file can change again within one tick of its filesystem's clock, and keep its times.
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000


class Scan:
    def __init__(self, root: Path) -> None:
        self._root = bytes(root) + b"/"
        # Each path's status, and a digest if the file was too young for its times to be trusted.
        self._before: dict[bytes, tuple[tuple[int, ...], bytes | None]] | None = None
        self._closed = False
        self.deleted: set[bytes] = set()

    def touched(self) -> set[bytes] | None:
        """Each path that may differ from when `clear` was called. None if that is not known."""
        if (before := self._before) is None:
            return None
        try:
            now = self._look()
            same = {
                path
                for path, (status, digest) in before.items()
                if path in now
                and _essence(now[path]) == status
                and (digest is None or digest == self._digest(path))
            }
        except OSError:
            return None
        return (before.keys() | now.keys()) - same

    def clear(self) -> None:
        if self._closed:
            return
        try:
            began, found = time.time_ns(), self._look()
            young = {path for path, status in found.items() if _is_young(status, began)}
            if sum(found[path].st_size for path in young) > _MOST_YOUNG_BYTES:
                self._before = None
                return
            self._before = {
                path: (_essence(status), self._digest(path) if path in young else None)
                for path, status in found.items()
            }
        except OSError:
            self.close()

    def close(self) -> None:
        """From now on nothing is known."""
        self._before, self._closed = None, True

    def _look(self) -> dict[bytes, os.stat_result]:
        found, folders = {b"": os.lstat(self._root)}, [b""]
        while folders:
            folder = folders.pop()
            with os.scandir(self._root + folder) as entries:
                for entry in entries:
                    status = found[folder + entry.name] = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        folders.append(folder + entry.name + b"/")
                    if len(found) > MOST_ENTRIES:
                        raise OSError("too many entries to scan")
        return found

    def _digest(self, path: bytes) -> bytes:
        with open(self._root + path, "rb", buffering=0) as file:
            return hashlib.sha1(file.read()).digest()


def _essence(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_young(status: os.stat_result, now: int) -> bool:
    tick = _TICK_NS if status.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    return stat.S_ISREG(status.st_mode) and status.st_ctime_ns > now - tick
