"""Changes a few entries of git's index without a process.

The layout is version 2 of gitformat-index(5): a header, entries sorted by path, optional
extensions, and a SHA-1 of it all.
"""

import hashlib
import os
import struct
from bisect import bisect_left
from pathlib import Path

from common.git.command import GitError
from common.git.objects import Entry

VERSION = 2

_HEADER = struct.Struct(">4sII")
# Ten numbers from lstat(2), the object's name, and the length of the path that follows.
_ENTRY = struct.Struct(">10I20sH")
_LONG_PATH = 0xFFF


class Index:
    """Changes stay in memory until `save`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: list[bytes] | None = None
        # When the entries were last true. Git reads again every file that is not older than that.
        self._as_of = 0

    def put(self, path: bytes, entry: Entry, status: os.stat_result) -> None:
        times = (*divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9))
        owner = status.st_uid, status.st_gid
        numbers = (*times, status.st_dev, status.st_ino, int(entry.mode, 8), *owner, status.st_size)
        words = (number & 0xFFFFFFFF for number in numbers)
        record = _ENTRY.pack(*words, entry.sha, min(len(path), _LONG_PATH)) + path
        self._replace(path, [record.ljust(_padded(len(record)), b"\0")])
        self._as_of = max(self._as_of, status.st_ctime_ns)

    def remove(self, path: bytes) -> None:
        self._replace(path, [])

    def copy_to(self, descriptor: int) -> None:
        if self._entries is None:
            data, as_of = self._path.read_bytes(), self._path.stat().st_mtime_ns
        else:
            data = b"".join([_HEADER.pack(b"DIRC", VERSION, len(self._entries)), *self._entries])
            data, as_of = data + hashlib.sha1(data).digest(), self._as_of
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
            file.truncate()
        os.utime(descriptor, ns=(as_of, as_of))

    def save(self) -> None:
        """Before git reads the index."""
        if self._entries is not None:
            with self._path.open("r+b") as file:
                self.copy_to(file.fileno())
            self._entries = None

    def _replace(self, path: bytes, records: list[bytes]) -> None:
        if self._entries is None:
            self._entries = self._load()
        at = bisect_left(self._entries, path, key=_path_of)
        there = at < len(self._entries) and _path_of(self._entries[at]) == path
        self._entries[at : at + there] = records

    def _load(self) -> list[bytes]:
        """Without the extensions, which cache what the entries add up to."""
        data, self._as_of = self._path.read_bytes(), self._path.stat().st_mtime_ns
        signature, version, count = _HEADER.unpack_from(data)
        if (signature, version) != (b"DIRC", VERSION):
            raise GitError(f"git wrote an index of version {version}")
        entries, at = [], _HEADER.size
        for _ in range(count):
            size = _padded(data.index(0, at + _ENTRY.size) - at)
            entries.append(data[at : at + size])
            at += size
        return entries


def _path_of(record: bytes) -> bytes:
    return record[_ENTRY.size :].rstrip(b"\0")


def _padded(size: int) -> int:
    """At least one NUL ends the path, and more make the size a multiple of eight."""
    return (size + 8) & ~7
