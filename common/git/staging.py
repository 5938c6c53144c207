"""Decides what an edit of the guest's index means for the change.

`git add -A` takes from the index only which paths are tracked, and takes their contents and modes
from the files. That is the rule here too, with one exception. An edit that was made to the index
alone, such as `git rm --cached` or `git update-index --chmod`, is deliberate, and it stands
although `git add -A` would undo it. Its mark is that the file was not written to.
"""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from common.git import plain, untrusted
from common.git.command import GitError
from common.git.index import Staged
from common.git.objects import SUBMODULE, Objects, TreeEntry

# The index keeps the lower half of an inode's number.
_WORD = 0xFFFFFFFF


@dataclass(slots=True)
class StagingPlan:
    # What the host's index holds while git looks at the files.
    tracked: dict[bytes, TreeEntry | None] = field(default_factory=dict)
    # What the change holds, whatever the files are.
    standing: dict[bytes, TreeEntry | None] = field(default_factory=dict)
    # Files whose contents count, and whose mode does not.
    modes: dict[bytes, bytes] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class StagingInputs:
    root: Path
    objects: Objects
    in_base: Callable[[bytes], TreeEntry | None]
    # Whether a command has written, moved or removed the file at a path.
    written: Callable[[bytes], bool]
    # When the guest's index was made, by the clock of the filesystem.
    began: int
    # None if the index was rewritten as a whole, as by `git reset HEAD~`, and not entry by entry.
    own_commits: int | None


def plan(entries: dict[bytes, Staged | None], given: StagingInputs) -> StagingPlan:
    made = StagingPlan()
    moved = {staged.inode for staged in entries.values() if staged}
    for path, staged in entries.items():
        old, found = given.in_base(path), untrusted.status(given.root, path)
        if staged is None:
            made.tracked[path] = None
            left_alone = found and not given.written(path) and found.st_ino & _WORD not in moved
            if left_alone and given.own_commits is not None:
                made.standing[path] = None
            continue
        if staged.kind == "pinned" or _stands(path, staged, old, found, given):
            made.standing[path] = staged.entry
        elif found and _mode_stands(staged, old, found, given):
            made.modes[path] = staged.entry.mode
        made.tracked[path] = _stand_in(staged.entry, old, given)
    return made


def _stands(
    path: bytes,
    staged: Staged,
    old: TreeEntry | None,
    found: os.stat_result | None,
    given: StagingInputs,
) -> bool:
    if staged.kind == "pending":
        return False
    if staged.changed_at:
        # Git made the entry from a file. If that is still the base's, it was renormalised.
        return bool(old and found and _describes(staged, found) and not given.written(path))
    if given.own_commits is None:
        return False
    if staged.entry.mode == SUBMODULE:
        return stat.S_ISDIR(found.st_mode) if found else old is None
    if found or old:
        return bool(found and old and not given.written(path))
    if given.own_commits:
        # `git apply --cached` before a commit leaves this, and so does `git reset` after `git rm`.
        raise GitError(
            f"{os.fsdecode(path)} is in the index but not among the files, so it is unclear "
            "whether to keep it. Run `git checkout` or `git rm --cached` on it"
        )
    return True


def _mode_stands(
    staged: Staged, old: TreeEntry | None, found: os.stat_result, given: StagingInputs
) -> bool:
    """Whether the entry's mode differs from the one that the file had when git last saw it."""
    if staged.kind == "pending" or not (
        plain.is_file(staged.entry) and stat.S_ISREG(found.st_mode)
    ):
        return False
    if staged.entry.mode == plain.mode_of(found):
        return False
    as_checked_out = old and old.mode != staged.entry.mode and 0 < staged.changed_at <= given.began
    return _describes(staged, found) or bool(as_checked_out)


def _describes(staged: Staged, found: os.stat_result) -> bool:
    return (staged.changed_at, staged.inode) == (found.st_ctime_ns, found.st_ino & _WORD)


def _stand_in(entry: TreeEntry, old: TreeEntry | None, given: StagingInputs) -> TreeEntry:
    """Staged contents are not vetted yet, so they stay out of the cache.

    All that git asks of them is whether they have CRLF line ends, which `text=auto` then keeps.
    """
    if entry.mode == SUBMODULE or (old and old.sha == entry.sha):
        return entry
    data = untrusted.loose(given.root, b"blob", entry.sha, plain.MOST_BYTES)
    if data is None and (data := given.objects.blob(entry.sha)) is None and old:
        return (
            TreeEntry(entry.mode, old.sha) if plain.is_file(old) else _stand_in(entry, None, given)
        )
    crlf = data and b"\r\n" in data and b"\0" not in data
    return TreeEntry(entry.mode, given.objects.write("blob", b"\r\n" if crlf else b"\n"))
