"""Stacks changes on a commit. The same arguments give the same commit ids on any host."""

from collections.abc import Sequence
from typing import NamedTuple

from common.base.mentions import quiet
from common.base.text import count, one_line
from common.domain.mission.commit import FIELD_LENGTH, with_trailers, words
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change
from common.domain.protocol.jobs import Candidate
from common.git.cache import Cache
from common.git.merge import merged
from common.git.objects import FOLDER
from common.git.trees import Conflict, TreeEdit, edited, entry_at, folders_of


class Stack(NamedTuple):
    head: str
    # The commit that each task became.
    commits: tuple[tuple[str, str], ...]
    # The paths that collided, by task.
    conflicts: dict[str, tuple[str, ...]]
    # Tasks whose change was there already.
    redundant: tuple[str, ...]


def stack(
    cache: Cache,
    run_spec: RunSpec,
    onto: str,
    candidates: Sequence[Candidate],
    at: int,
    *,
    squash: bool = False,
) -> Stack:
    """One commit for each change. With `squash`, the same tree as one commit, not fit to land."""
    if not candidates:
        return Stack(onto, (), {}, ())
    head, draft = onto, _Draft(cache, cache.objects.tree_of(onto))
    commits, conflicts, redundant = [], {}, []

    def commit(message: str) -> str:
        author, committer = run_spec.source.author, run_spec.source.committer
        return cache.objects.write_commit(draft.written(), head, author, at, message, committer)

    for candidate in candidates:
        try:
            changed = draft.add(candidate.change)
        except Conflict as conflict:
            conflicts[candidate.task] = conflict.paths
            continue
        if not changed:
            redundant.append(candidate.task)
            continue
        if not squash:
            tasks = candidate.parts or (candidate.task,)
            head = commit(message_for(run_spec, candidate.title, tasks))
        commits.append((candidate.task, head))
    if squash and commits:
        head = commit(f"{run_spec.mission.name}: {count(len(commits), 'change')}")
        commits = [(task, head) for task, _ in commits]
    cache.mark_complete(head)
    return Stack(head, tuple(commits), conflicts, tuple(redundant))


class _Draft:
    """A tree, and edits of distinct files that wait to be written to it in one pass."""

    def __init__(self, cache: Cache, tree: bytes) -> None:
        self._cache, self._tree = cache, tree
        self._waiting: dict[bytes, TreeEdit] = {}
        self._their_folders: set[bytes] = set()

    def add(self, change: Change) -> bool:
        """Whether the change makes a difference. Or `Conflict`."""
        edits = self._cache.remembered_edits(change)
        if all(map(self._can_wait, edits)):
            for edit in edits:
                self._waiting[edit.path] = edit
                self._their_folders.update(folders_of(edit.path))
            return bool(edits)
        before = self.written()
        self._tree = merged(self._cache, before, change)
        return self._tree != before

    def written(self) -> bytes:
        if self._waiting:
            self._tree = edited(self._cache.objects, self._tree, self._waiting.values())
            self._waiting, self._their_folders = {}, set()
        return self._tree

    def _can_wait(self, edit: TreeEdit) -> bool:
        objects, folders = self._cache.objects, list(folders_of(edit.path))
        if edit.path in self._their_folders or self._waiting.keys() & {edit.path, *folders}:
            return False
        if entry_at(objects, self._tree, edit.path) != edit.old:
            return False
        # A new file cannot go below another file.
        above = (entry_at(objects, self._tree, folder) for folder in folders)
        return bool(edit.old) or all(entry.mode == FOLDER for entry in above if entry)


def message_for(run_spec: RunSpec, title: str, tasks: Sequence[str]) -> str:
    mission, source = run_spec.mission, run_spec.source
    name, goal = mission.name, mission.goal
    # On a forge, "@name" in a commit notifies somebody, and "fixes #1" closes an issue.
    if mission.pull_request or mission.repo.push:
        name, goal, title = (quiet(one_line(text, FIELD_LENGTH)) for text in (name, goal, title))
    text = words(mission.commit, name=name, goal=goal, title=title, tasks=tasks)
    return with_trailers(mission.commit, text, tasks, source.committer or source.author)
