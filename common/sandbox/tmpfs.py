"""Measures what a command has stored in memory-backed folders."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from common.sandbox import process_stats

_ESCAPE = re.compile(rb"\\([0-7]{3})")


def mounts(pid: int | str = "self") -> dict[int, str]:
    """The writable memory-backed mounts that a process sees, by their device."""
    found: dict[int, str] = {}
    for line in process_stats.read(f"/proc/{pid}/mountinfo").splitlines():
        mount, _, filesystem = line.partition(b" - ")
        if filesystem.startswith(b"tmpfs "):
            _, _, device, _, escaped, options, *_ = mount.split(b" ")
            if options.startswith(b"rw"):
                path = _ESCAPE.sub(lambda code: bytes([int(code[1], 8)]), escaped)
                found.setdefault(os.makedev(*map(int, device.split(b":"))), os.fsdecode(path))
    return found


def among(folders: Sequence[Path]) -> tuple[str, ...]:
    """One path on each memory-backed filesystem that these folders lie in or contain."""
    known = mounts()
    inside = [path for path in known.values() if any(map(Path(path).is_relative_to, folders))]
    found: dict[int, str] = {}
    for path in (*inside, *map(str, folders)):
        with suppress(OSError):
            if (device := os.stat(path).st_dev) in known:
                found.setdefault(device, path)
    return tuple(found.values())


class Stored:
    """Made before the command starts, to note how full the machine's own folders are."""

    def __init__(self, shared: Iterable[str]) -> None:
        self._before = {path: _used(path) for path in shared}

    def by(self, supervisor: int, tree: Sequence[int]) -> int:
        files = {
            inode: size for pid in tree for inode, size in process_stats.memory_files(pid).items()
        }
        return _private(tree) + self._shared([supervisor, *tree]) + sum(files.values())

    def _shared(self, tree: Sequence[int]) -> int:
        growth = sum(max(0, _used(path) - before) for path, before in self._before.items())
        if not growth:
            return 0
        # Others write there too, so a command answers for no more than it has written at all.
        counts = [count for count in map(process_stats.written, tree) if count is not None]
        return min(growth, sum(counts)) if counts else growth


def _private(tree: Sequence[int]) -> int:
    """What is in the mounts that only the tree has, such as bubblewrap's /dev."""
    views = {_namespace(pid): pid for pid in tree}
    foreign = [pid for name, pid in views.items() if name not in ("", _namespace("self"))]
    if not foreign:
        return 0
    paths = {
        device: f"/proc/{pid}/root{path}" for pid in foreign for device, path in mounts(pid).items()
    }
    total = 0
    for device in paths.keys() - mounts().keys():
        with suppress(OSError):
            # Another mount may cover it, and that one may be a whole disk.
            if os.stat(paths[device]).st_dev == device:
                total += _used(paths[device])
    return total


def _namespace(pid: int | str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/ns/mnt")
    except OSError:
        return ""


def _used(path: str) -> int:
    try:
        status = os.statvfs(path)
    except OSError:
        return 0
    return (status.f_blocks - status.f_bfree) * status.f_frsize
