"""Applies a change to another tree, and asks `git cherry-pick` where both touched a file.

Git 2.34 merges, and reads attributes, only in a worktree. So it gets a scratch repository with
just the files that matter. That has no configuration, and configuration is the only place where
a merge driver or a filter can be defined.
"""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from common.domain.mission.run_spec import NOBODY
from common.domain.mission.task import Change
from common.git.cache import Cache
from common.git.command import git, private
from common.git.objects import FOLDER, Objects, TreeEntry
from common.git.trees import Conflict, TreeEdit, edited, edits, entry_at, folders_of

Files = dict[bytes, TreeEntry]

# These outrank the repository's attributes. Nobody reads the worktree, so nothing is converted.
_NO_CONVERSION = "* -text -eol -ident -filter -working-tree-encoding\n"
# Where no file collides git is not asked, so a renamed folder never takes new files along.
_PICK = ("-c", "merge.directoryRenames=false", "cherry-pick", "--no-commit")


def merged(cache: Cache, tree: bytes, change: Change) -> bytes:
    """`tree` with the change made to it. Or `Conflict`."""
    objects, changes = cache.objects, cache.remembered_edits(change)
    try:
        return edited(objects, tree, changes)
    except Conflict as conflict:
        collided = [os.fsencode(path) for path in conflict.paths]

    base = objects.tree_of(change.base)
    paths = {edit.path for edit in changes}.union(collided)
    if len(_files(objects, tree, collided)) < len(collided):
        # A file is not where the change expects it, and may have been renamed.
        paths.update(edit.path for edit in edits(objects, base, tree) if None in edit)
    folders = {folder + b"/" for path in paths for folder in folders_of(path)}
    paths.update(folder + b".gitattributes" for folder in (b"", *folders))

    sides = (base, tree, objects.tree_of(change.commit))
    old, ours, theirs = (_files(objects, side, paths) for side in sides)
    result, unmerged = _cherry_pick(cache, change.base, old, ours, theirs)
    if unmerged:
        # Git makes up a name for a file that a folder is in the way of.
        raise Conflict(unmerged & paths or collided)
    differing = (path for path in {*ours, *result} if ours.get(path) != result.get(path))
    return edited(objects, tree, [TreeEdit(p, ours.get(p), result.get(p)) for p in differing])


def _files(objects: Objects, tree: bytes, paths: Iterable[bytes]) -> Files:
    found = ((path, entry_at(objects, tree, path)) for path in paths)
    return {path: entry for path, entry in found if entry and entry.mode != FOLDER}


def _tree_with(objects: Objects, files: Files) -> bytes:
    additions = [TreeEdit(path, None, entry) for path, entry in files.items()]
    return edited(objects, objects.write_tree({}), additions)


def _cherry_pick(
    cache: Cache, parent: str, old: Files, ours: Files, theirs: Files
) -> tuple[Files, set[bytes]]:
    """The files that git merged, and the paths of those that it could not."""
    objects, commit = cache.objects, parent
    for side in (old, theirs):
        commit = objects.write_commit(_tree_with(objects, side), commit, NOBODY, 0, "merge")
    with tempfile.TemporaryDirectory(prefix="nightcrew-merge-") as temporary:
        git_dir, root = Path(temporary, "git"), Path(temporary, "tree")
        for folder in (root, git_dir / "refs", git_dir / "info"):
            folder.mkdir(parents=True)
        (git_dir / "HEAD").write_text("ref: refs/heads/unused\n")
        (git_dir / "info/attributes").write_text(_NO_CONVERSION)
        env = private(git_dir) | {
            "GIT_WORK_TREE": str(root),
            "GIT_OBJECT_DIRECTORY": str(cache.path / "objects"),
        }
        git("read-tree", "--reset", "-u", _tree_with(objects, ours).hex(), env=env, cwd=root)
        git(*_PICK, commit, env=env, cwd=root, fine=(0, 1))
        return _staged(git("ls-files", "--stage", "-z", env=env, cwd=root).split(b"\0")[:-1])


def _staged(records: Sequence[bytes]) -> tuple[Files, set[bytes]]:
    files, unmerged = {}, set()
    for record in records:
        facts, _, path = record.partition(b"\t")
        mode, sha, stage = facts.split()
        if stage == b"0":
            files[path] = TreeEntry(mode, bytes.fromhex(sha.decode()))
        else:
            unmerged.add(path)
    return files, unmerged
