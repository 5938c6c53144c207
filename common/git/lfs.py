"""Keeps a change from breaking files in Git LFS, whose filter never runs here.

A worktree holds pointers, and nightcrew uploads no object. So a change can move, copy and delete
such files, and point them at contents that are stored already.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from common.base.text import one_line
from common.domain.mission.task import Change
from common.git import plain, untrusted
from common.git.cache import Cache
from common.git.trees import TreeEdit, folders_of

_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\n(?:ext-\d-\S+ sha256:[0-9a-f]{64}\n)*"
    rb"oid sha256:(?P<oid>[0-9a-f]{64})\nsize (?P<size>\d{1,18})\n"
)
_BY_HAND = "Make that change in a checkout with Git LFS"


def objection(
    cache: Cache, change: Change, edits: list[TreeEdit], checkout: Path | None = None
) -> str | None:
    """Why the change cannot land. The objects in the LFS store of `checkout` count as stored."""
    written = {
        path: new
        for path, old, new in edits
        if new and plain.is_file(new) and not (old and old.sha == new.sha)
    }
    stored = _in_lfs(cache, change.commit, written)
    earlier = {edit.old.sha for edit in edits if edit.old}
    for path, entry in written.items():
        name, data = one_line(os.fsdecode(path)), cache.objects.read(entry.sha)
        pointer = _POINTER.fullmatch(data)
        if path not in stored:
            if pointer and _copied_from_lfs(cache, change.base, entry.sha):
                return (
                    f"{name} is not in Git LFS, so it would hold a pointer in place of the "
                    "contents. Track it in .gitattributes, or keep its old name"
                )
        elif data and not pointer:
            return f"{name} is in Git LFS, and the change makes it no valid pointer. {_BY_HAND}"
        elif pointer and not (
            entry.sha in earlier
            or (checkout and _in_store(checkout, pointer["oid"], int(pointer["size"])))
            or cache.ever_had(change.base, entry.sha)
        ):
            return f"{name} points to a Git LFS object that cannot be delivered. {_BY_HAND}"
    return _unconverted(cache, change, edits)


def _unconverted(cache: Cache, change: Change, edits: list[TreeEdit]) -> str | None:
    """New attributes can put a file into LFS or take it out, which only the filter can finish."""
    if not any(os.path.basename(edit.path) == b".gitattributes" for edit in edits):
        return None
    sides = change.base, change.commit
    before, after = (cache.entries(side) for side in sides)
    same = [path for path, entry in after.items() if plain.is_file(entry) and path in before]
    was, now = (_in_lfs(cache, side, same) for side in sides)
    for path in sorted(was ^ now):
        name, data = one_line(os.fsdecode(path)), cache.objects.read(after[path].sha)
        if data and bool(_POINTER.fullmatch(data)) != (path in now):
            how = "into" if path in now else "out of"
            return f"the change moves {name} {how} Git LFS without converting it. {_BY_HAND}"
    return None


def _in_lfs(cache: Cache, commit: str, paths: Iterable[bytes]) -> set[bytes]:
    """Git is asked only if an attributes file on the way to one of them mentions LFS."""
    asked = list(paths)
    folders = {b"", *(folder + b"/" for path in asked for folder in folders_of(path))}
    rules = (cache.contents(commit, os.fsdecode(folder + b".gitattributes")) for folder in folders)
    if not (asked and any(b"filter=lfs" in text for text in rules)):
        return set()
    return {path for path, value in cache.attribute(commit, "filter", asked) if value == b"lfs"}


def _copied_from_lfs(cache: Cache, base: str, blob: bytes) -> bool:
    twins = (path for path, entry in cache.entries(base).items() if entry.sha == blob)
    return bool(_in_lfs(cache, base, twins))


def _in_store(checkout: Path, oid: bytes, size: int) -> bool:
    top = Path("/")
    if (git_dir := untrusted.git_dir_of(top, os.path.realpath(bytes(checkout))[1:])) is None:
        return False
    shared = untrusted.common_dir(top, git_dir)
    file = os.path.join(b"/", shared, b"lfs/objects", oid[:2], oid[2:4], oid)
    return os.path.isfile(file) and os.path.getsize(file) == size
