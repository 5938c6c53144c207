"""The kernel's notes of what happens in a folder."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

MODIFY, ATTRIB, CLOSE_WRITE, OPEN, MOVED_FROM, MOVED_TO = 0x2, 0x4, 0x8, 0x20, 0x40, 0x80
CREATE, DELETE, OVERFLOW, FORGOTTEN, IS_FOLDER = 0x100, 0x200, 0x4000, 0x8000, 1 << 30
_ONLY_FOLDER, _DONT_FOLLOW = 1 << 24, 1 << 25
_NOTE = struct.Struct("iIII")


def start() -> int | None:
    """A descriptor to read notes from. None if this machine has none to give."""
    if sys.platform != "linux":
        return None
    descriptor: int = _libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    return descriptor if descriptor >= 0 else None


def watch(descriptor: int, folder: bytes, kinds: int) -> int:
    """The number that the folder's notes will have, which is negative if it is not watched."""
    number: int = _libc().inotify_add_watch(descriptor, folder, kinds | _ONLY_FOLDER | _DONT_FOLLOW)
    return number


def notes(descriptor: int | None) -> Iterator[tuple[int, int, bytes]]:
    """Those that are waiting: the folder's number, what happened, and to which name in it."""
    with suppress(BlockingIOError):
        while descriptor is not None:
            data, at = os.read(descriptor, 65536), 0
            while at < len(data):
                number, what, _, length = _NOTE.unpack_from(data, at)
                at += _NOTE.size + length
                yield number, what, data[at - length : at].rstrip(b"\0")


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
