"""The files that set-up has left in a worktree and its scratch folder: what they hold, and copies.

Paths here are relative to the folder that holds both. No command runs meanwhile.
"""

import mmap
import os
import stat
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from common.base.text import one_line

_PATHS_AT_ONCE = 500


class Findings(NamedTuple):
    # The files and links that hold the folder's own path.
    located: list[str]
    # Those that hold a secret, each with that secret.
    secret: dict[str, bytes]
    # Why the files would not work in another folder, if they would not.
    fixed: str


def search(folder: Path, paths: Sequence[str], home: str, secrets: Sequence[bytes]) -> Findings:
    """Raises `OSError` if something cannot be read."""
    located, secret, fixed = [], {}, ""
    name, place = os.fsencode(folder.name), _place(folder)
    for path, contents in _contents(folder, paths):
        own_name = os.fsencode(path)
        for value in secrets:
            if contents.find(value) >= 0 or value in own_name:
                secret[path] = value
        if mentions := len(_offsets(contents, name)):
            located.append(path)
        # The empty folders of that name are bubblewrap's mount points.
        if (len(contents) and name in own_name) or (
            mentions and mentions != len(_offsets(contents, place))
        ):
            fixed = f"{_shown(path)} spells the worktree's path in a way that cannot be replaced"
        # Poetry, Pipenv and Hatch find theirs by a digest of the project's path.
        if path.startswith(f"{home}/.") and path.endswith("/pyvenv.cfg"):
            fixed = f"it made an environment outside the worktree, {_shown(os.path.dirname(path))}"
    return Findings(located, secret, fixed)


def copy(source: Path, paths: Sequence[str], target: Path) -> bool:
    """With their times and their links to each other. False if that failed, perhaps half way."""
    for at in range(0, len(paths), _PATHS_AT_ONCE):
        options = ("-a", "--parents", "--remove-destination", "--")
        argv = ["cp", *options, *paths[at : at + _PATHS_AT_ONCE], str(target)]
        if subprocess.run(argv, cwd=source, capture_output=True).returncode:
            return False
    return True


def relocate(folder: Path, located: Sequence[str], origin: Path) -> None:
    """Have copies name this folder. Both paths have one length, so compiled files stay valid."""
    old, new = _place(origin), _place(folder)
    for path in (folder / name for name in located if old != new):
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(bytes(path)).replace(old, new)
            path.unlink()
            os.symlink(target, path)
            continue
        path.chmod(status.st_mode | stat.S_IWUSR)
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as contents:
            for at in _offsets(contents, old):
                contents[at : at + len(old)] = new
        path.chmod(status.st_mode)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _place(folder: Path) -> bytes:
    """The part of its path that differs between worktrees: process, pool and worktree."""
    return os.fsencode("/".join(folder.parts[-3:]))


def _shown(path: str) -> str:
    return one_line(path.removeprefix("tree/").replace("scratch/home/", "~/", 1), 200)


def _contents(folder: Path, paths: Sequence[str]) -> Iterator[tuple[str, bytes | mmap.mmap]]:
    ahead = list(paths)
    while ahead:
        whole = f"{folder}/{(path := ahead.pop())}"
        status = os.lstat(whole)
        if stat.S_ISREG(status.st_mode) and status.st_size:
            with (
                open(whole, "rb", buffering=0) as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents,
            ):
                yield path, contents
            continue
        if stat.S_ISDIR(status.st_mode):
            ahead += (f"{path}/{name}" for name in os.listdir(whole))
        yield path, os.fsencode(os.readlink(whole)) if stat.S_ISLNK(status.st_mode) else b""


def _offsets(contents: bytes | mmap.mmap, wanted: bytes) -> list[int]:
    found = [contents.find(wanted, 0)]
    while found[-1] >= 0:
        found.append(contents.find(wanted, found[-1] + 1))
    return found[:-1]
