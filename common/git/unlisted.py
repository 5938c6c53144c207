"""What git neither lists nor cleans in a tracked folder: a `.git`, a socket or a named pipe."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from common.git import untrusted
from common.git.host import Host


def unlisted(root: Path, host: Host) -> list[str]:
    """For a worktree that is at the host's commit. Its own `.git` is not among them."""
    rows = host.listing("ls-tree", "-r", "-d", "-z", host.commit)
    folders = (row.partition(b"\t")[2] for row in rows if row.startswith(b"040000"))
    found = (path for folder in (b"", *folders) for path in _in_folder(root, folder))
    return [os.fsdecode(path) for path in found if path != b".git" and untrusted.status(root, path)]


def _in_folder(root: Path, folder: bytes) -> Iterator[bytes]:
    gone = suppress(FileNotFoundError, NotADirectoryError)
    with gone, os.scandir(os.path.join(bytes(root), folder)) as entries:
        for entry in entries:
            if entry.name == b".git" or not (
                entry.is_symlink() or entry.is_file() or entry.is_dir()
            ):
                yield os.path.join(folder, entry.name)
