"""Reads git's index, and changes a few of its entries, without a process.

The layout is that of gitformat-index(5): a header, entries sorted by path, optional extensions,
and a SHA-1 of it all. The host's index has version 2. A command's may have any.
"""

import hashlib
import os
import re
import struct
from bisect import bisect_left
from pathlib import Path
from typing import Literal, NamedTuple

from common.git.command import GitError
from common.git.objects import SUBMODULE, TreeEntry

VERSION = 2

_HEADER = struct.Struct(">4sII")
# Ten numbers from lstat(2), the object's name, and the length of the path that follows.
_ENTRY = struct.Struct(">10I20sH")
_LONG_PATH = 0xFFF
_ASSUME_UNCHANGED, _EXTENDED, _STAGE = 0x8000, 0x4000, 0x3000
_SKIP_WORKTREE, _INTENT_TO_ADD = 0x4000, 0x2000
_EXTENSION = struct.Struct(">4sI")
_MODES = {int(mode, 8): mode for mode in (b"100644", b"100755", b"120000", b"160000")}
_FORBIDDEN = re.compile(rb"(^|/)(\.{0,2}|\.git)(/|\Z)", re.IGNORECASE)
_LONGEST_PATH, _MOST_PATH_BYTES = 4096, 256_000_000


class Staged(NamedTuple):
    entry: TreeEntry
    # pinned: git was told not to look at the file. pending: in conflict, or added with `-N`.
    kind: Literal["ordinary", "pinned", "pending"]
    # Of the file that git made the entry from. Zero if it was made from no file.
    changed_at: int
    inode: int


def parse(data: bytes) -> dict[bytes, Staged]:
    """The entries of an index that anyone may have written. Or `ValueError`."""
    try:
        return _parse(data)
    except (struct.error, IndexError):
        raise ValueError("it is cut short") from None


def _parse(data: bytes) -> dict[bytes, Staged]:
    signature, version, count = _HEADER.unpack_from(data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("it is not an index")
    rows, at, path, spelled = [], _HEADER.size, b"", 0
    for _ in range(count):
        seconds, nanoseconds, _, _, _, inode, mode, *_, sha, flags = _ENTRY.unpack_from(data, at)
        start, at, more = at, at + _ENTRY.size, 0
        if flags & _EXTENDED:
            more, at = int.from_bytes(data[at : at + 2]), at + 2
        shared = b""
        if version == 4:
            dropped, at = _number(data, at)
            shared = path[: len(path) - dropped]
        end = data.find(0, at, at + _LONGEST_PATH)
        path, at = shared + data[at:end], end + 1 if version == 4 else start + _padded(end - start)
        spelled += len(path)
        if end < 0 or len(path) > _LONGEST_PATH or spelled > _MOST_PATH_BYTES:
            raise ValueError("its paths are too long")
        rows.append((path, mode, sha, flags, more, seconds * 10**9 + nanoseconds, inode))
    while at < len(data) - 20:
        name, size = _EXTENSION.unpack_from(data, at)
        if not name[:1].isupper():
            raise ValueError(
                "it is split or sparse. Run `git update-index --no-split-index` or "
                "`git sparse-checkout disable` at the end of the command"
            )
        at += _EXTENSION.size + size
    found = {}
    for path, mode, sha, flags, more, changed_at, inode in rows:
        if mode not in _MODES or _FORBIDDEN.search(path) or not any(sha):
            raise ValueError(f"git allows no such entry as {os.fsdecode(path)}")
        pinned = flags & _ASSUME_UNCHANGED or more & _SKIP_WORKTREE
        pending = flags & _STAGE or more & _INTENT_TO_ADD
        found[path] = Staged(
            TreeEntry(_MODES[mode], sha),
            "pending" if pending else "pinned" if pinned else "ordinary",
            changed_at,
            inode,
        )
    return found


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A number of one or two bytes, which is enough for a path, and where it ends."""
    if data[at] < 128:
        return data[at], at + 1
    return ((data[at] & 127) + 1) << 7 | data[at + 1] & 127, at + 2


class Index:
    """Changes stay in memory until `save`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: list[bytes] | None = None
        # When the entries were last true. Git reads again every file that is not older than that.
        self._as_of = 0

    def put(self, path: bytes, entry: TreeEntry, status: os.stat_result | None) -> None:
        """Without the file's `status`, git compares its contents with the entry."""
        mode = int(entry.mode, 8)
        numbers: tuple[int, ...] = (0, 0, 0, 0, 0, 0, mode, 0, 0, 0)
        if status:
            times = (*divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9))
            owner = status.st_uid, status.st_gid
            numbers = (*times, status.st_dev, status.st_ino, mode, *owner, status.st_size)
        words = (number & 0xFFFFFFFF for number in numbers)
        record = _ENTRY.pack(*words, entry.sha, min(len(path), _LONG_PATH)) + path
        self._replace(path, [record.ljust(_padded(len(record)), b"\0")])
        self._as_of = max(self._as_of, status.st_ctime_ns if status else 0)

    def remove(self, path: bytes) -> None:
        self._replace(path, [])

    def tracked(self, *marks: bytes) -> dict[bytes, TreeEntry]:
        """Every entry. Or none if no entry holds one of the `marks`, which is quicker to tell."""
        self.save()
        data = self._path.read_bytes() if self._path.exists() else b""
        if not any(mark in data for mark in marks):
            return {}
        return {path: staged.entry for path, staged in parse(data).items()}

    def submodules(self) -> dict[bytes, bytes]:
        """The commit of each, by its path."""
        entries = self.tracked(int(SUBMODULE, 8).to_bytes(4)).items()
        return {path: entry.sha for path, entry in entries if entry.mode == SUBMODULE}

    def draft(self) -> "Index":
        """A copy to change and to `copy_to`, but not to save."""
        self.save()
        return Index(self._path)

    def copy_to(self, descriptor: int) -> bytes:
        """Returns the checksum."""
        if self._entries is None:
            data, as_of = self._path.read_bytes(), self._path.stat().st_mtime_ns
        else:
            data = b"".join([_HEADER.pack(b"DIRC", VERSION, len(self._entries)), *self._entries])
            data, as_of = data + hashlib.sha1(data).digest(), self._as_of
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
            file.truncate()
        os.utime(descriptor, ns=(as_of, as_of))
        return data[-20:]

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
