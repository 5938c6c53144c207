"""The `.git` inside a worktree: a throwaway for a command's own `git diff`, `log` and `commit`.

It borrows the cache's objects, and nothing trusts it.
"""

import os
from pathlib import Path

from common import files
from common.git.cache import Cache
from common.git.index import Index

_CONFIG = """\
[core]
	quotePath = false
[diff]
	ignoreSubmodules = all
[user]
	name = nightcrew
	email = nightcrew@localhost
[gc]
	auto = 0
"""


def make(folder: Path, cache: Cache, excludes: bytes) -> None:
    files.remove(folder)
    for inner in ("objects/info", "refs", "info"):
        (folder / inner).mkdir(parents=True)
    (folder / "config").write_text(_CONFIG)
    (folder / "objects/info/alternates").write_bytes(bytes(cache.path / "objects") + b"\n")
    (folder / "info/exclude").write_bytes(excludes)
    if shallow := cache.shallow():
        (folder / "shallow").write_bytes(shallow)


def point(folder: Path, commit: str, index: Index) -> None:
    """For a folder that no command has touched since it was made."""
    # Overwritten in place: ext4 starts a write to disk for each file that is emptied and refilled.
    for name in ("HEAD", "index"):
        descriptor = os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            if name == "HEAD":
                os.write(descriptor, f"{commit}\n".encode())
            else:
                index.copy_to(descriptor)
        finally:
            os.close(descriptor)
