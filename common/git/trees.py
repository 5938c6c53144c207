"""What a change edits, and the same edits made to another tree."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from common.git.objects import FOLDER, Objects, Tree, TreeEntry


class TreeEdit(NamedTuple):
    path: bytes
    old: TreeEntry | None
    new: TreeEntry | None


class Conflict(Exception):
    """A change does not apply to a tree, because both have changed these paths."""

    def __init__(self, paths: Iterable[bytes]) -> None:
        self.paths = tuple(sorted({os.fsdecode(path) for path in paths}))
        super().__init__(*self.paths)


def edits(
    objects: Objects, old: bytes | None, new: bytes | None, at: bytes = b""
) -> Iterator[TreeEdit]:
    """The files that differ between two trees. A rename is a deletion and an addition."""
    if old == new:
        return
    before, after = (objects.tree(sha) if sha else {} for sha in (old, new))
    differing = [name for name, entry in after.items() if before.get(name) != entry]
    for name in sorted([*differing, *(before.keys() - after.keys())]):
        (old_file, old_folder), (new_file, new_folder) = _kind(before, name), _kind(after, name)
        if old_file != new_file:
            yield TreeEdit(at + name, old_file, new_file)
        yield from edits(objects, old_folder, new_folder, at + name + b"/")


def entry_at(objects: Objects, tree: bytes, path: bytes) -> TreeEntry | None:
    """The file or folder that a tree has at a path."""
    found: TreeEntry | None = TreeEntry(FOLDER, tree)
    for name in path.split(b"/"):
        found = objects.tree(found.sha).get(name) if found and found.mode == FOLDER else None
    return found


def folders_of(path: bytes) -> Iterator[bytes]:
    """The folders that hold a path, innermost first, without the root."""
    while path := path.rpartition(b"/")[0]:
        yield path


def edited(objects: Objects, tree: bytes, changes: Iterable[TreeEdit]) -> bytes:
    """`tree` with `changes` made to it. `Conflict` if it has changed any of those files too."""
    collided: list[bytes] = []
    result = _edited(objects, objects.tree(tree), changes, b"", collided)
    if collided:
        raise Conflict(collided)
    return objects.write_tree(result)


def _edited(
    objects: Objects, original: Tree, changes: Iterable[TreeEdit], at: bytes, collided: list[bytes]
) -> Tree:
    tree = dict(original)
    here: list[TreeEdit] = []
    below: defaultdict[bytes, list[TreeEdit]] = defaultdict(list)
    for change in changes:
        name, _, rest = change.path.partition(b"/")
        (below[name] if rest else here).append(change._replace(path=rest or name))

    # In this order a file can replace a folder, and a folder a file.
    for name, old, new in here:
        # A file that is gone already may have been renamed, so that is no agreement.
        if new is None and tree.pop(name, None) != old:
            collided.append(at + name)
    for name, inner in below.items():
        file, folder = _kind(tree, name)
        before = objects.tree(folder) if folder else {}
        if file:
            collided.append(at + name)
        elif subtree := _edited(objects, before, inner, at + name + b"/", collided):
            tree[name] = TreeEntry(FOLDER, objects.write_tree(subtree))
        else:
            tree.pop(name, None)
    for name, old, new in here:
        if new is not None:
            if tree.get(name) not in (old, new):
                collided.append(at + name)
            tree[name] = new
    return tree


def _kind(tree: Tree, name: bytes) -> tuple[TreeEntry | None, bytes | None]:
    """The entry if it is a file, and its id if it is a folder."""
    entry = tree.get(name)
    return (None, entry.sha) if entry and entry.mode == FOLDER else (entry, None)
