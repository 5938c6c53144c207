"""Contents on their way into a change, which can be vetted before any of them is stored."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from common.git import untrusted
from common.git.command import GitError
from common.git.objects import SUBMODULE, Objects, TreeEntry


class Incoming(NamedTuple):
    path: str
    size: int
    contents: Callable[[], bytes]


Vet = Callable[[list[Incoming]], None]


def from_disk(root: Path, path: bytes) -> Incoming:
    file = root / os.fsdecode(path)
    status = file.lstat()

    def contents() -> bytes:
        if stat.S_ISLNK(status.st_mode):
            return os.readlink(bytes(file))
        return file.read_bytes() if stat.S_ISREG(status.st_mode) else b""

    return Incoming(os.fsdecode(path), status.st_size, contents)


def from_index(root: Path, objects: Objects, path: bytes, entry: TreeEntry) -> Incoming:
    """What a command staged, and no file holds."""
    name = os.fsdecode(path)
    if entry.mode == SUBMODULE:
        return Incoming(name, 0, bytes)
    claimed = untrusted.loose_size(root, entry.sha)

    def contents() -> bytes:
        if claimed is None:
            data = objects.blob(entry.sha)
        else:
            data = untrusted.loose(root, b"blob", entry.sha, claimed)
        if data is None:
            raise GitError(
                f"what is staged for {name} is missing, damaged or packed. "
                "Write it to the file, or leave `git gc` out of the command"
            )
        return data

    return Incoming(name, len(contents()) if claimed is None else claimed, contents)
