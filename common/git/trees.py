"""What a change edits, and the same edits made to another tree."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from common.git.command import GitError, git, private
from common.git.objects import FOLDER, Entry, Objects, Tree

_FILE_MODES = (b"100644", b"100755")


class Edit(NamedTuple):
    path: bytes
    old: Entry | None
    new: Entry | None


class Conflict(Exception):
    """Both sides changed the same lines, or one changed what the other removed."""


def edits(
    objects: Objects, old: bytes | None, new: bytes | None, at: bytes = b""
) -> Iterator[Edit]:
    """The files that differ between two trees. A rename is a deletion and an addition."""
    if old == new:
        return
    before, after = (objects.tree(sha) if sha else {} for sha in (old, new))
    differing = [name for name, entry in after.items() if before.get(name) != entry]
    for name in sorted([*differing, *(before.keys() - after.keys())]):
        (old_file, old_folder), (new_file, new_folder) = _kind(before, name), _kind(after, name)
        if old_file != new_file:
            yield Edit(at + name, old_file, new_file)
        yield from edits(objects, old_folder, new_folder, at + name + b"/")


def edited(objects: Objects, tree: bytes, changes: list[Edit]) -> bytes:
    """`tree` with `changes` made to it, merging files that have changed since. Or `Conflict`."""
    return objects.write_tree(_edited(objects, objects.tree(tree), changes))


def _edited(objects: Objects, original: Tree, changes: list[Edit]) -> Tree:
    tree = dict(original)
    here: list[Edit] = []
    below: defaultdict[bytes, list[Edit]] = defaultdict(list)
    for change in changes:
        name, _, rest = change.path.partition(b"/")
        (below[name] if rest else here).append(change._replace(path=rest or name))

    def put_file(change: Edit) -> None:
        current, folder = _kind(tree, change.path)
        if folder:
            raise Conflict
        if merged := _merge(objects, change.old, current, change.new):
            tree[change.path] = merged
        else:
            tree.pop(change.path, None)

    # In this order a file can replace a folder, and a folder a file.
    for change in here:
        if change.new is None:
            put_file(change)
    for name, inner in below.items():
        file, folder = _kind(tree, name)
        if file:
            raise Conflict
        if subtree := _edited(objects, objects.tree(folder) if folder else {}, inner):
            tree[name] = Entry(FOLDER, objects.write_tree(subtree))
        else:
            tree.pop(name, None)
    for change in here:
        if change.new is not None:
            put_file(change)
    return tree


def _kind(tree: Tree, name: bytes) -> tuple[Entry | None, bytes | None]:
    """The entry if it is a file, and its id if it is a folder."""
    entry = tree.get(name)
    return (None, entry.sha) if entry and entry.mode == FOLDER else (entry, None)


def _merge(
    objects: Objects, old: Entry | None, ours: Entry | None, theirs: Entry | None
) -> Entry | None:
    if ours in (old, theirs):
        return theirs
    if not (old and ours and theirs) or any(e.mode not in _FILE_MODES for e in (old, ours, theirs)):
        raise Conflict
    mode = theirs.mode if ours.mode == old.mode else ours.mode
    if old.sha in (ours.sha, theirs.sha):
        return Entry(mode, theirs.sha if ours.sha == old.sha else ours.sha)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sides = {"ours": ours, "old": old, "theirs": theirs}
        for side, entry in sides.items():
            (folder / side).write_bytes(objects.read(entry.sha))
        try:
            merged = git("merge-file", "--stdout", *sides, env=private(folder), cwd=folder)
        except GitError as error:
            raise Conflict from error
    return Entry(mode, objects.write("blob", merged))
