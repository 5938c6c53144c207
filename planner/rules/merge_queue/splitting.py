"""Finds suspects by running the whole gate on parts of a batch, which is group testing.

Each part is as large as makes a pass and a failure equally likely. One judge thus bisects, and what
passes lands on the way. Further judges get other parts, and then halves of the parts that are out.
"""

import heapq
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import pairwise

from common.domain.state.search import GateRun, Tree, bits
from planner.rules.merge_queue.coupling import most_fail_alone
from planner.rules.merge_queue.facts import Facts, WantedRun, difference, first, inside, union
from planner.rules.merge_queue.odds import FailureRate

# Few changes are bad, as a rule, but many of those that a failure points to.
_BIAS, _BIAS_OF_THE_POINTED = -0.3, 2.0
# Where a failure points is no longer tried first once that has missed this often.
_MISSES = 3
# The survivors are gated beside the search of the rest if they are this likely to pass.
_WORTH_A_TRY = 0.3


def find_suspects(
    facts: Facts, known: Tree, probed: Callable[[GateRun], bool]
) -> dict[Tree, GateRun]:
    """Each with the failure that only it can explain. `known` are the probes' suspects.

    `probed` says whether probes still deal with a failure, which they do far sooner.
    """
    found: dict[Tree, GateRun] = {}
    gone = known | facts.search.dropped
    for run in sorted(facts.standing, key=lambda run: (run.tree & facts.pending).bit_count()):
        unexplained = not run.tree & gone and (run.tree & ~facts.cleared).bit_count() < 2
        if (
            unexplained
            and not probed(run)
            and (bit := difference(run.tree, facts.passing, facts.pending))
        ):
            found[bit] = run
            gone |= bit
    for bit in list(found):
        if inside(facts.survivors(known | union(found)) | bit, facts.passing):
            del found[bit]
    return found


class Splitting:
    def __init__(self, facts: Facts, suspects: Tree, unprobed: Tree) -> None:
        """`unprobed` are those of the suspects that whole runs have found."""
        self._facts, self._suspects = facts, suspects
        self.survivors = facts.survivors(suspects)
        self._undecided = facts.pending & ~suspects & ~facts.cleared
        self.unexplained = [run for run in facts.standing if not run.tree & ~self.survivors]
        # The smallest groups that are known to hold a bad change, each with its failure.
        self._groups: dict[Tree, GateRun] = {}
        for run in sorted(self.unexplained, key=lambda r: (r.tree & self._undecided).bit_count()):
            group = run.tree & self._undecided
            if group and not any(not other & ~group for other in self._groups):
                self._groups[group] = run
        self._pointed = union(filter(self._is_telling, map(facts.pointed, facts.failures)))
        # A gate that stops at its first error points to each bad change in turn. If most are bad,
        # the others are then no likelier to pass for not having been named.
        unforeseen = unprobed & ~facts.pointed(facts.failures[0]) if unprobed else 0
        if most_fail_alone(facts, unforeseen, unforeseen):
            self._pointed = 0
        self._rates = {
            pointed: self._rate(self._pointed if pointed else ~self._pointed, unprobed, bias)
            for pointed, bias in ((False, _BIAS), (True, _BIAS_OF_THE_POINTED))
        }
        self._rest = self._undecided & ~union(self._groups)
        # Only a search in the dark gives reason to expect more bad changes among the rest.
        if not (unprobed & ~self._pointed or any(g & ~self._pointed for g in self._groups)):
            self._rest &= self._pointed if unprobed or self._groups else 0
        self._misses = (
            sum(run.job.purpose == "split" and bool(facts.pointed(run)) for run in facts.failures)
            - 2 * (suspects & self._pointed).bit_count()
        )

    @property
    def settled(self) -> bool:
        """Whether the survivors are the next thing to gate, or have landed."""
        if self.unexplained and (self._groups or self.survivors in self._failing()):
            return False
        return self._passing(self._rest) >= 0.5 or self._rest.bit_count() == 1

    def wants(self) -> Iterator[WantedRun]:
        """Runs that must be made sooner or later, and are not out already."""
        landed = self._facts.landed
        covered = union(self._parts_out())
        if self.settled:
            return
        if not self._groups and self.survivors in self._failing():
            yield from self._prefixes()
            return
        for group, failure in self._groups.items():
            if not group & covered:
                part = self._first_part(group, failure)
                covered |= part
                yield WantedRun("split", landed | part)
        remainders = (self._rest & ~self._pointed, self._rest & self._pointed, *self._groups)
        for remainder in remainders:
            while left := remainder & ~covered:
                rate = self._rates[not left & ~self._pointed]
                part = first(left, rate.even_size(left.bit_count()))
                covered |= part
                yield WantedRun("split", landed | part)

    def guesses(self, planned: list[WantedRun]) -> Iterator[WantedRun]:
        """For spare judges: runs that save a round if a run that is out should fail."""
        facts = self._facts
        parts = [*self._parts_out(), *(w.tree for w in planned if w.purpose == "split")]
        if not parts:
            return
        hopeful = not self.unexplained and self._passing(self._rest) >= _WORTH_A_TRY
        if hopeful and all(run.tree != self.survivors for run in facts.out):
            yield WantedRun("batch", self.survivors)
        # The changes that the same runs cover cannot be told apart by them.
        alike = [*self._groups, self._rest]
        for part in parts:
            alike = [half for whole in alike for half in (whole & part, whole & ~part) if half]
        largest = [(-whole.bit_count(), whole) for whole in set(alike)]
        heapq.heapify(largest)
        while largest and largest[0][0] < -1:
            size, whole = heapq.heappop(largest)
            half = first(whole, -size // 2)
            for piece in (half, whole ^ half):
                heapq.heappush(largest, (-piece.bit_count(), piece))
            if not self.is_pointless(facts.landed | half, "split"):
                yield WantedRun("split", facts.landed | half)

    def is_pointless(self, tree: Tree, purpose: str) -> bool:
        if tree & ~self.survivors or any(not bad & ~tree for bad in self._failing()):
            return True
        if purpose == "prefix":
            return inside(tree, self._facts.passing)
        return not tree & self._undecided

    def _failing(self) -> list[Tree]:
        return [run.tree for run in self.unexplained]

    def _parts_out(self) -> list[Tree]:
        return [
            run.tree & self._undecided
            for run in self._facts.out
            if run.job.purpose == "split" and not run.job.tests
        ]

    def _is_telling(self, pointed: Tree) -> bool:
        return 2 * pointed.bit_count() <= len(self._facts.search.changes)

    def _rate(self, kind: Tree, unprobed: Tree, bias: float) -> FailureRate:
        sizes, counted = [], 0
        for group in self._groups:
            if not group & counted and bool(group & ~self._pointed) == (kind < 0):
                sizes.append(group.bit_count())
                counted |= group
        good, bad = self._facts.cleared & ~unprobed & kind, unprobed & kind
        return FailureRate(good.bit_count(), bad.bit_count(), sizes, bias)

    def _passing(self, tree: Tree) -> float:
        pointed = tree & self._pointed
        plain = self._rates[False].passing((tree ^ pointed).bit_count())
        return plain * self._rates[True].passing(pointed.bit_count())

    def _first_part(self, group: Tree, failure: GateRun) -> Tree:
        pointed, size = self._facts.pointed(failure) & self._pointed & group, group.bit_count()
        if pointed not in (0, group) and self._misses < _MISSES:
            return group ^ pointed
        rate = self._rates[not group & ~self._pointed]
        return first(group, rate.even_size(max(1, size - 1), size))

    def _prefixes(self) -> Iterator[WantedRun]:
        """Every part passes by itself. The longest prefix that passes ends before a culprit."""
        facts = self._facts
        prefixes = [facts.landed]
        for bit in bits(self.survivors & ~facts.landed):
            prefixes.append(prefixes[-1] | bit)
        failing = self._failing()
        low = bisect_left(prefixes, True, key=lambda tree: not inside(tree, facts.passing)) - 1
        high = bisect_left(prefixes, True, key=lambda t: any(not bad & ~t for bad in failing))
        out = {run.tree for run in facts.out if not run.job.tests}
        marks = [low, *(n for n in range(low + 1, high) if prefixes[n] in out), high]
        gaps = [(start - end, start, end) for start, end in pairwise(marks)]
        heapq.heapify(gaps)
        while gaps and gaps[0][0] < -1:
            _, start, end = heapq.heappop(gaps)
            middle = (start + end) // 2
            heapq.heappush(gaps, (start - middle, start, middle))
            heapq.heappush(gaps, (middle - end, middle, end))
            yield WantedRun("prefix", prefixes[middle])
