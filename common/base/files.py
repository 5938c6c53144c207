"""File operations that must survive a crash, or whatever a command left behind."""

import fcntl
import os
import shutil
import stat
from collections.abc import Container
from contextlib import suppress
from pathlib import Path
from typing import IO

from common.base.errors import NightcrewError

LEAST_FREE_BYTES = 16_000_000


def require_space(path: Path) -> None:
    """On a full disk commands fail, and their tasks would take the blame."""
    if (free := shutil.disk_usage(path).free) < LEAST_FREE_BYTES:
        raise NightcrewError(
            f"The disk that holds {path} is full ({free / 1e6:.0f} MB free). Free some space there."
        )


def remove(path: Path) -> None:
    """Delete a file or a tree without following links, whatever its permissions."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except OSError:
        path.chmod(stat.S_IRWXU)
        for folder, names, _ in os.walk(path):
            for inner in (Path(folder, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path, ignore_errors=True)


def make_empty(path: str, spared: Container[str] = ()) -> None:
    """Leave an empty folder here, whatever there was. `spared` folders in it are only emptied.

    Removing a folder can cost a write to the disk, and far more time than removing a new file.
    """
    with suppress(OSError):
        if stat.S_ISDIR(os.lstat(path).st_mode):
            for entry in list(os.scandir(path)):
                if not entry.is_dir(follow_symlinks=False):
                    os.unlink(entry)
                elif entry.path in spared:
                    make_empty(entry.path, spared)
                else:
                    remove(Path(entry))
            return
    remove(Path(path))
    os.makedirs(path, exist_ok=True)


def replace_with(path: Path, data: bytes) -> None:
    """Write a private file so that a reader sees the old contents or the new, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
    draft.replace(path)


def lock(path: Path, flags: int = 0) -> IO[bytes]:
    """An exclusive lock that lasts until the file is closed or every process that has it ends."""
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | flags)
    except BlockingIOError:
        file.close()
        raise
    return file


def try_lock(path: Path) -> IO[bytes] | None:
    with suppress(BlockingIOError):
        return lock(path, fcntl.LOCK_NB)
    return None
