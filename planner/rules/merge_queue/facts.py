"""What the whole runs of a search have shown, in the form that its decisions need."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from common.domain.protocol.jobs import Purpose
from common.domain.state.merging import symptoms
from common.domain.state.search import GateRun, Tree
from common.domain.state.state import State
from planner.rules.merge_queue import odds

# A tree that passed once, and then fails this often, is not taken to pass.
_RELAPSES = 3
# Failures with nothing in common are flakes, unless there is no end to them.
_MOST_FAILURES = 12


class WantedRun(NamedTuple):
    """A run that the search would like to have."""

    purpose: Purpose
    tree: Tree
    tests: tuple[str, ...] = ()
    repeats: int = 1
    alone: bool = False


def inside(tree: Tree, others: Iterable[Tree]) -> bool:
    return any(not tree & ~other for other in others)


def union(trees: Iterable[Tree]) -> Tree:
    whole = 0
    for tree in trees:
        whole |= tree
    return whole


def first(tree: Tree, number: int) -> Tree:
    """The first so many changes of a tree."""
    rest = tree
    for _ in range(number):
        rest &= rest - 1
    return tree ^ rest


def difference(failing: Tree, passing: Iterable[Tree], among: Tree) -> Tree:
    """The last change without which a failing tree is part of a passing one, or 0."""
    rests = (failing & ~tree for tree in passing)
    return max((rest for rest in rests if rest.bit_count() == 1 and rest & among), default=0)


class Facts:
    def __init__(self, state: State) -> None:
        self.merging, self.mission = state.merging, state.mission
        assert self.merging.search
        self.search = search = self.merging.search
        self.landed, self.pending = search.landed, search.pending
        # Before a skeleton lands there is no head that passes.
        self.has_head = bool(state.landings)
        self.out = list(self.merging.out.values())
        ran = [run for run in search.runs if run.outcome.seconds is not None]
        self.probes = [run for run in ran if run.job.tests]
        self.passes = [run for run in ran if not run.job.tests and run.outcome.passed]
        self.failures = [
            run
            for run in ran
            if not (run.job.tests or run.outcome.passed)
            and not (self.merging.clashes and run.overlapped)
        ]
        self.failures_on: defaultdict[Tree, list[GateRun]] = defaultdict(list)
        for run in self.failures:
            self.failures_on[run.tree].append(run)
        self.passing = [self.landed]
        self.passing += (r.tree for r in self.passes if r.tree & ~self.landed and self._holds(r))
        self.cleared = union(self.passing)
        # Failures that no pass has shown to be a flake, or mended by a further change.
        self.standing = [
            run
            for run in self.failures
            if run.tree & ~self.cleared or not inside(run.tree, self.passing)
        ]

    def _holds(self, passed: GateRun) -> bool:
        return sum(run.ended > passed.ended for run in self.failures_on[passed.tree]) < _RELAPSES

    def contended(self, run: GateRun) -> bool:
        return self.merging.contended(run, self.mission)

    def is_flaky(self, run: GateRun) -> bool:
        return all(self.merging.flakes[symptom] for symptom in symptoms(run.outcome))

    def pointed(self, run: GateRun) -> Tree:
        return self.search.tree_of(run.outcome.pointed) & self.pending

    def survivors(self, suspects: Tree) -> Tree:
        return self.landed | self.pending & ~suspects


def failures_lacking(state: State, failures: list[GateRun]) -> int:
    """How many more times a tree with these failures must fail, at the least, to count as red."""
    merging = state.merging
    seen = Counter(symptom for run in failures for symptom in symptoms(run.outcome))
    lacking = [
        odds.failures_needed(merging.flakes[symptom], merging.passes) - times
        for symptom, times in seen.items()
    ]
    contended = bool(failures) and merging.contended(failures[-1], state.mission)
    return max(contended, min(min(lacking, default=2), _MOST_FAILURES - len(failures)))
