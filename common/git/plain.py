"""Plain edits: a few small, regular files that git would store byte for byte.

Most changes are of this kind, and moving them between a worktree and the objects needs no git.
"""

import os
import re
import stat
from pathlib import Path

from common.git.objects import Objects, TreeEntry
from common.git.trees import TreeEdit

# Beyond these, git is faster.
MOST_FILES, MOST_BYTES = 48, 1_000_000

FILE, EXECUTABLE = b"100644", b"100755"
_ATTRIBUTES = b".gitattributes"
# An edit of one of these changes what git makes of other files.
RULES = (_ATTRIBUTES, b".gitignore")
# Git has rules against some of these names, and they are left to it.
_DELICATE = re.compile(rb"(^|/)(\.|git~)|\\", re.IGNORECASE)
_CONVERTS = re.compile(rb"crlf|ident|encoding")


def is_file(entry: TreeEntry | None) -> bool:
    return entry is not None and entry.mode in (FILE, EXECUTABLE)


def mode_of(status: os.stat_result) -> bytes:
    return EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE


def read(
    root: Path, objects: Objects, known: dict[bytes, TreeEntry | None]
) -> list[TreeEdit] | None:
    """Store files as they are on disk. `known` is what they were. None if they are not plain."""
    if len(known) > MOST_FILES:
        return None
    found = []
    for path, old in known.items():
        file = _under(root, path)
        status = os.lstat(file)
        ordinary = is_file(old) if old else not _DELICATE.search(path)
        if not (ordinary and stat.S_ISREG(status.st_mode)) or status.st_size > MOST_BYTES:
            return None
        with open(file, "rb") as opened:
            data = opened.read()
        if converted(root, path, data):
            return None
        found.append(TreeEdit(path, old, TreeEntry(mode_of(status), objects.write("blob", data))))
    return found


def write(root: Path, objects: Objects, changes: list[TreeEdit]) -> bool:
    """Make edits on disk, in folders that stay. False, with nothing done, if any is not plain."""
    if len(changes) > MOST_FILES:
        return False
    contents = []
    for path, old, new in changes:
        if not all(is_file(entry) for entry in (old, new) if entry):
            return False
        if not old and (_DELICATE.search(path) or status_of(root, path)):
            return False
        contents.append(data := objects.read(new.sha) if new else b"")
        if len(data) > MOST_BYTES or converted(root, path, data):
            return False
    for (path, old, new), data in zip(changes, contents, strict=True):
        if old:
            os.unlink(_under(root, path))
        if new:
            mode, flags = 0o777 if new.mode == EXECUTABLE else 0o666, os.O_CREAT | os.O_EXCL
            with open(os.open(_under(root, path), os.O_WRONLY | flags, mode), "wb") as opened:
                opened.write(data)
    return True


def status_of(root: Path, path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(_under(root, path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def _under(root: Path, path: bytes) -> bytes:
    return bytes(root) + b"/" + path


def converted(root: Path, path: bytes, data: bytes) -> bool:
    """Whether an attributes file might make git change these contents on their way."""
    *folders, name = path.split(b"/")
    for depth in range(len(folders) + 1):
        rules = _under(root, b"/".join([*folders[:depth], _ATTRIBUTES]))
        if os.path.isfile(rules) and not os.path.islink(rules):
            with open(rules, "rb") as opened:
                text = opened.read(MOST_BYTES)
            if b"\r" in data or len(text) == MOST_BYTES or _CONVERTS.search(text):
                return True
    return name in RULES
