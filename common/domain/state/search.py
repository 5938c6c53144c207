"""The record of one batch in the merge queue: its changes, and every run that was made on them.

A tree is named by the set of the batch's changes that it holds, as the bits of an integer. Tree 0
is the head on which the batch began. `planner.rules.merge_queue` draws the conclusions.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from common.domain.protocol.jobs import Candidate, Gated, GateJob

Tree = int


def bits(tree: Tree) -> Iterator[Tree]:
    """Each change of a tree, in the order of the batch."""
    while tree:
        yield (lowest := tree & -tree)
        tree ^= lowest


class Head(NamedTuple):
    tree: Tree
    commit: str
    baseline: str | None


@dataclass(slots=True, eq=False)
class GateRun:
    """A whole run of the gate or, if its job names tests, a probe."""

    job: GateJob
    tree: Tree = 0
    # Steps of `Merging.clock`, which tell what came before what.
    began: int = 0
    ended: int = 0
    # Another gate run or probe of the same nightcrew run was out at some time beside it.
    overlapped: bool = False
    result: Gated | None = None
    # Its failure has been counted as a flake.
    flaked: bool = False

    @property
    def outcome(self) -> Gated:
        assert self.result
        return self.result


class Search:
    def __init__(
        self, changes: tuple[Candidate, ...], head: Head, unreviewed: bool = False
    ) -> None:
        self.changes = changes
        # What passes goes to the reviewer, so the later heads are never the branch's.
        self.unreviewed = unreviewed
        self.places = {change.task: place for place, change in enumerate(changes)}
        self.heads = [head]
        # Changes that conflicted or added nothing in some run. They wait for the next batch.
        self.dropped: Tree = 0
        # The runs that have ended, oldest first, and the most that were out at once.
        self.runs: list[GateRun] = []
        self.width = 1

    @property
    def landed(self) -> Tree:
        return self.heads[-1].tree

    @property
    def pending(self) -> Tree:
        return ((1 << len(self.changes)) - 1) & ~self.landed & ~self.dropped

    def tree_of(self, tasks: Iterable[str]) -> Tree:
        return sum(1 << self.places[task] for task in set(tasks) if task in self.places)

    def changes_in(self, tree: Tree) -> tuple[Candidate, ...]:
        return tuple(self.changes[bit.bit_length() - 1] for bit in bits(tree))

    def head_under(self, tree: Tree) -> Head:
        """The newest head from which a tree can be made by adding changes."""
        return next(head for head in reversed(self.heads) if not head.tree & ~tree)

    def head_at(self, commit: str) -> Head:
        return next(head for head in reversed(self.heads) if head.commit == commit)
