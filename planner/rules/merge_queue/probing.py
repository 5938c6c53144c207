"""Finds suspects by running only the tests that failed. Each test is a small search of its own.

Tests that want the same tree share a probe. One that cannot be searched in this way is given up,
and `splitting` then deals with the failure that named it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from common.domain.protocol.jobs import Clue
from common.domain.state.search import GateRun, Tree, bits
from planner.rules.merge_queue import odds
from planner.rules.merge_queue.facts import Facts, WantedRun, difference, first, inside, union

# Passes that show a test to be steady on a tree where it has also been seen to fail, and those
# on the head that show it to be steady there.
STEADY, STEADY_ON_THE_HEAD = 10, 30
# A test is given up after so many failures on the head, or so many runs or failures on any tree.
_HEAD_FAILURES, _MOST_RUNS, _MOST_FAILURES = 3, 40, 30
# Repeats are made only if 40 of them take less than this, or than three runs of the gate.
_REPEAT_SECONDS = 60.0
# So few suspects of one test are also tried together, in case they pass only together.
_FEW = range(3, 7)


class FailingTest:
    def __init__(self, facts: Facts, clue: Clue, failures: list[GateRun], probes: list[GateRun]):
        """`failures` are the whole runs that named it, and `probes` those that ran it."""
        self.id, self.name, self._facts = clue.test.id, clue.name or clue.test.id, facts
        self.named_by, self.origin = failures, failures[-1].tree
        self.clues = [bit for task in clue.tasks if (bit := facts.search.tree_of([task]))]
        self.passes: Counter[Tree] = Counter()
        self.failures: defaultdict[Tree, list[GateRun]] = defaultdict(list)
        self.passed_in: list[GateRun] = []
        self._absent, seconds = False, []
        for run in probes:
            tally = next((t for t in run.outcome.tallies if t.test == self.id), None)
            if not (tally and (tally.passes or tally.failures)):
                self._absent = True
                continue
            seconds.append((run.outcome.seconds or 0) / (tally.passes + tally.failures))
            self.passes[run.tree] += tally.passes
            (self.failures[run.tree] if tally.failures else self.passed_in).append(run)
        for tree, runs in self.failures.items():
            if self.passes[tree]:
                runs[:] = [run for run in runs if not facts.contended(run)]
        failing = [tree for tree, runs in self.failures.items() if runs]
        mixed = any(self.passes[tree] for tree in failing)
        time = max(_REPEAT_SECONDS, 3 * facts.merging.gate_length)
        self._repeatable = min(seconds, default=0) * _MOST_RUNS <= time
        self.flakes = facts.merging.flakes[self.id] or int(mixed and not self._repeatable)
        # It comes and goes, and has not been seen to on the head. A change may be the cause.
        self.unsteady = mixed and not self.flakes
        least = STEADY if self.unsteady else 1
        self.passing = [
            tree
            for tree, times in self.passes.items()
            if times >= least and (self.flakes or not self.failures[tree])
        ]
        self.failing = [tree for tree in failing if not inside(tree, self.passing)]
        self._contradicted = [
            tree
            for tree in self.passing
            if any(not bad & ~tree for bad in (*failing, *(run.tree for run in failures)))
        ]
        heads = {head.tree for head in facts.search.heads}
        # It fails by itself on changes that have since passed the whole gate.
        self._overruled = any(not t & ~facts.landed and t not in heads for t in self.failing)
        self.head_passes = sum(self.passes[tree] for tree in heads)
        self._head_failures = sum(len(self.failures[t]) for t in heads if not self.passes[t])

    @property
    def fails_on_the_head(self) -> bool:
        return self._head_failures >= _HEAD_FAILURES

    @property
    def unreproduced(self) -> bool:
        """It failed in the suite, and passes by itself. It may depend on the order of the tests."""
        settled = [tree for tree in self.passing if not self._wants_repeats(tree)]
        return any(inside(run.tree, settled) for run in self.named_by)

    @property
    def given_up(self) -> bool:
        endless = any(
            len(runs) >= _MOST_FAILURES or (runs and len(runs) + self.passes[tree] >= _MOST_RUNS)
            for tree, runs in self.failures.items()
        )
        endless |= any(n >= _MOST_RUNS for n in Counter(r.tree for r in self.passed_in).values())
        reasons = self._absent, self._overruled, endless, self.fails_on_the_head
        return any(reasons) or self.unreproduced

    @cached_property
    def suspects(self) -> Tree:
        if self.unsteady and self.head_passes < STEADY_ON_THE_HEAD:
            return 0
        return union(difference(t, self.passing, self._facts.pending) for t in self.failing)

    def failures_lacking(self, tree: Tree) -> int:
        failures = self.failures[tree]
        contended = bool(failures) and self._facts.contended(failures[-1])
        if self.unsteady:
            runs = len(failures) + self.passes[tree]
            return int(not odds.fails_more_often(len(failures), runs, self.head_passes))
        passes = self._facts.merging.passes + self.head_passes
        return max(contended, odds.failures_needed(self.flakes, passes) - len(failures))

    def fails_otherwise(self, suspect: Tree) -> bool:
        """Whether the least of its probes with the suspect has an error that no whole run had."""
        tree = min((tree for tree in self.failing if tree & suspect), key=int.bit_count)
        probed = {
            t.error for r in self.failures[tree] for t in r.outcome.tallies if t.test == self.id
        }
        whole = {c.error for r in self.named_by for c in r.outcome.clues if c.test.id == self.id}
        return None not in probed and probed.isdisjoint(whole)

    def probe(self, tree: Tree) -> WantedRun:
        repeats = max(1, STEADY - self.passes[tree]) if self.unsteady else 1
        return WantedRun("split", tree, (self.id,), repeats)

    def next_probe(self, suspects: Tree, unclued: Tree) -> WantedRun | None:
        """`unclued` is the tree that it failed on, without all that any failure points to."""
        facts = self._facts
        if self._head_failures:
            return WantedRun("head", facts.landed, (self.id,))
        if self.unsteady and (lacking := STEADY_ON_THE_HEAD - self.head_passes) > 0:
            return WantedRun("head", facts.landed, (self.id,), lacking)
        for tree in filter(self._wants_repeats, self._contradicted):
            return WantedRun("split", tree, (self.id,), STEADY - self.passes[tree])
        gone = suspects | facts.search.dropped
        if unexplained := [tree for tree in self.failing if not tree & gone]:
            return self.probe(self._halfway(min(unexplained, key=int.bit_count)))
        if self.failing or not self.clues or inside(facts.survivors(suspects), self.passing):
            return None
        added = (unclued | clue for clue in self.clues if clue & facts.pending & ~suspects)
        untried = (tree for tree in (unclued, *added) if tree not in self.passing)
        return next(map(self.probe, untried), None)

    def _wants_repeats(self, tree: Tree) -> bool:
        return self._repeatable and not self.flakes and self.passes[tree] < STEADY

    def _halfway(self, failing: Tree) -> Tree:
        """Between a failing tree and the most of it that passes. So it also finds pairs."""
        head = self._facts.search.head_under(failing).tree
        good = max((tree & failing for tree in self.passing), key=int.bit_count, default=head)
        rest = failing & ~good
        size = rest.bit_count() // 2
        # Where many changes are bad, a half is sure to fail.
        if (found := self.suspects.bit_count()) > 1:
            size = min(size, max(1, good.bit_count() // found))
        return good | first(rest, size)


class Probing:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        named: dict[str, tuple[Clue, list[GateRun]]] = {}
        for run in facts.standing:
            # A test that is known to flake is likely to pass if the gate is simply run again.
            if not facts.is_flaky(run) or len(facts.failures_on[run.tree]) > 1:
                for clue in run.outcome.clues:
                    named[clue.test.id] = clue, [*named.get(clue.test.id, (clue, []))[1], run]
        probes: defaultdict[str, list[GateRun]] = defaultdict(list)
        for run in facts.probes:
            for test in run.job.tests:
                probes[test.id].append(run)
        tests = [FailingTest(facts, *found, probes[name]) for name, found in named.items()]
        self.given_up = [test for test in tests if test.given_up]
        self.tests = [test for test in tests if not test.given_up]
        self._followed = {run for test in self.tests for run in test.named_by}
        # Each suspect, with the tests that it seems to break.
        self.suspects: defaultdict[Tree, list[FailingTest]] = defaultdict(list)

    def deals_with(self, failure: GateRun) -> bool:
        return failure in self._followed

    def find_suspects(self) -> Tree:
        found = [(bit, test) for test in self.tests for bit in bits(test.suspects)]
        while True:
            suspects = union(bit for bit, _ in found)
            survivors = self._facts.survivors(suspects)
            # A change may be harmless once other suspects are gone, or beside all that stays.
            harmless = (p for p in found if inside(survivors | p[0], p[1].passing))
            if not (pair := next(harmless, None)):
                break
            found.remove(pair)
        for bit, test in found:
            self.suspects[bit].append(test)
        return suspects

    def wants(self, suspects: Tree) -> list[WantedRun]:
        """Nothing, once every test passes without the suspects."""
        facts, clued = self._facts, defaultdict[Tree, Tree](int)
        for test in self.tests:
            clued[test.origin] |= union(test.clues) & facts.pending
        found = (t.next_probe(suspects, t.origin & ~clued[t.origin]) for t in self.tests)
        if wants := shared(filter(None, found)):
            return wants
        survivors = facts.survivors(suspects)
        open_tests = (test for test in self.tests if not inside(survivors, test.passing))
        return shared(test.probe(survivors) for test in open_tests) or shared(
            self._without_one(survivors)
        )

    def doubtful(self) -> Tree:
        """Suspects that may break a test only where it runs by itself, and so pass the gate."""
        found = self.suspects.items()
        return union(bit for bit, tests in found if all(t.fails_otherwise(bit) for t in tests))

    def _without_one(self, survivors: Tree) -> Iterator[WantedRun]:
        for test in self.tests:
            own = union(bit for bit, broken in self.suspects.items() if broken[0] is test)
            for bit in bits(own) if own.bit_count() in _FEW else ():
                tree = survivors | own & ~bit
                if not (test.passes[tree] or test.failures[tree]):
                    yield test.probe(tree)


def shared(wants: Iterable[WantedRun]) -> list[WantedRun]:
    """One probe for all tests that want the same, and those that serve the most tests first."""
    tests: defaultdict[WantedRun, list[str]] = defaultdict(list)
    for want in wants:
        tests[want._replace(tests=())] += want.tests
    merged = (want._replace(tests=tuple(names)) for want, names in tests.items())
    return sorted(merged, key=lambda want: -len(want.tests))
