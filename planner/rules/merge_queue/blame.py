"""What it takes to blame a suspect, or the head.

A suspect fails. A run without it, begun after that, passes. The suspect fails again, and by then
one tree of a head plus the suspect has failed twice, or as often as a flaky test calls for. No
single spell of trouble, such as a service that was down, can give that order of results.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from common.base.text import count, one_line, some
from common.domain.mission.task import Rejection
from common.domain.protocol.events import Blame
from common.domain.state.search import GateRun, Tree
from common.domain.state.state import State
from common.test_runners.evidence import files_in, whole_and_alone
from planner.rules.merge_queue.facts import Facts, WantedRun, failures_lacking, union
from planner.rules.merge_queue.probing import FailingTest

# Failures with no pass between them, after which the head is tried alone.
_STREAK = 8
# Suspects are tried on the survivors, one of which may be what they lacked, if that takes no more
# than so many rounds of the gate. Otherwise a failure on an earlier head has to do.
_ROUNDS = 3
_TESTS_SHOWN = 10


class BlameEvidence(NamedTuple):
    """The runs that a suspect still needs, or else the failure that convicts it."""

    wants: list[WantedRun]
    failure: GateRun | None = None
    # In the gate's own terms, where the failure is a probe's.
    reason: str | None = None


class Blaming:
    def __init__(self, state: State, facts: Facts, suspects: Tree, settled: bool) -> None:
        """`settled` is whether no more suspects are being looked for."""
        self._state, self._facts, self._settled = state, facts, settled
        self._survivors = facts.survivors(suspects)
        self._failing = {run.tree for run in facts.standing}
        self._few = suspects.bit_count() <= _ROUNDS * facts.search.width

    def by_whole_runs(self, suspect: Tree, first: GateRun) -> BlameEvidence:
        facts, tree = self._facts, self._survivors | suspect
        earlier = (head.tree | suspect for head in reversed(facts.search.heads))
        if not self._few:
            tree = next((t for t in earlier if t in self._failing), tree)
        if tree == self._survivors | suspect and not self._settled:
            return BlameEvidence([])
        failures = facts.failures_on[tree]
        alone = any(map(facts.contended, (first, *failures)))
        flaky = any(map(facts.is_flaky, failures))
        lacking = failures_lacking(self._state, failures)
        again = WantedRun("confirm", tree, alone=alone)
        witness = WantedRun("head", facts.landed, alone=alone)
        return self._case(suspect, first, failures, lacking, again, witness, facts.passes, flaky)

    def by_probes(self, suspect: Tree, tests: list[FailingTest]) -> BlameEvidence:
        """The first test decides. The others run too, so that the failure shows all it breaks."""
        if not self._settled:
            return BlameEvidence([])
        facts, tree, test = self._facts, self._survivors | suspect, tests[0]
        with_it = (run for t, runs in test.failures.items() if t & suspect for run in runs)
        first, failures = min(with_it, key=lambda run: run.ended), test.failures[tree]
        alone = facts.merging.copies_meet(facts.mission) or any(map(facts.contended, failures))
        again = WantedRun(
            "confirm", tree, tuple(each.id for each in tests[:_TESTS_SHOWN]), alone=alone
        )
        witness = WantedRun("head", self._survivors, (test.id,), alone=alone)
        passes = [*facts.passes, *test.passed_in]
        lacking = min(1, test.failures_lacking(tree))
        flaky = bool(test.flakes)
        case = self._case(suspect, first, failures, lacking, again, witness, passes, flaky)
        how = test.named_by[-1].outcome.reason.partition("; failing: ")[0]
        broken = "made flaky" if test.unsteady else "failing"
        return case._replace(reason=f"{how}; {broken}: {some([one_line(t.name) for t in tests])}")

    def _case(
        self,
        suspect: Tree,
        first: GateRun,
        failures: list[GateRun],
        lacking: int,
        again: WantedRun,
        witness: WantedRun,
        passes: list[GateRun],
        flaky: bool,
    ) -> BlameEvidence:
        facts = self._facts
        if not facts.has_head:
            return BlameEvidence([again]) if lacking else BlameEvidence([], failures[-1])

        def begun_after(failure: GateRun, runs: list[GateRun]) -> Iterator[int]:
            return (
                run.began for run in runs if run.began > failure.ended and not run.tree & suspect
            )

        passed = min(begun_after(first, passes), default=None)
        if passed is None and self._survivors == facts.landed:
            return BlameEvidence([witness])
        if passed is None:
            # The survivors' run will be that pass, and the suspect can be tried beside it.
            gating = [run for run in facts.out if run.tree == self._survivors and not run.job.tests]
            passed = min(begun_after(first, gating), default=None)
            if passed is None:
                return BlameEvidence([again] * max(1, lacking) if self._settled else [])
        if lacking or failures[-1].ended < passed:
            return BlameEvidence([again] * max(1, lacking))
        # A flake and then a spell of trouble would give the same order.
        if flaky and not any(begun_after(failures[-1], passes)):
            return BlameEvidence([witness] if self._survivors == facts.landed else [])
        return BlameEvidence([], failures[-1])


def doubt_the_head(state: State, facts: Facts, suspects: Tree, probed: bool) -> BlameEvidence:
    """`probed` is whether a test has failed in probes of the head."""
    latest = max((run.began for run in facts.passes), default=0)
    streak = [run for run in facts.failures if run.ended > latest]
    alone = [run for run in streak if run.tree == facts.landed]
    if alone and not failures_lacking(state, alone):
        return BlameEvidence([], alone[-1])
    unconfirmed = sum(run.job.purpose != "confirm" for run in streak)
    long = unconfirmed >= max(_STREAK, len(facts.failures) // 2) or len(streak) >= 8 * _STREAK
    never_passed = not facts.passes and (probed or (suspects and len(streak) > 2))
    if facts.has_head and (alone or long or never_passed):
        return BlameEvidence(
            [WantedRun("head", facts.landed, alone=any(map(facts.contended, alone)))]
        )
    return BlameEvidence([])


def blame(
    facts: Facts, cases: Mapping[Tree, BlameEvidence], whole: GateRun | None
) -> tuple[Blame, ...]:
    """`whole` is the failure of all the suspects together, if they may be coupled."""
    own = {suspect: _rejection(facts, suspect, case) for suspect, case in sorted(cases.items())}
    if whole:
        # If it is only one suspect's own failure over again, it says nothing of the others.
        mentioned = files_in("\n".join(rejection.output for rejection in own.values()))
        pointed = facts.pointed(whole) & union(own)
        is_news = not (pointed and files_in(whole.outcome.output) <= mentioned)
        for suspect, rejection in own.items():
            own[suspect] = _as_one_of(facts, whole, rejection, is_news and not pointed & suspect)
    return tuple(Blame(facts.search.changes_in(bit)[0].task, own[bit]) for bit in own)


def _rejection(facts: Facts, suspect: Tree, case: BlameEvidence) -> Rejection:
    failure = case.failure
    assert failure
    reason = case.reason or failure.outcome.reason
    if "; failing: " not in reason and not case.reason and failure.outcome.failing:
        reason += f"; failing: {some(failure.outcome.failing)}"
    if any(run.tree & suspect for run in facts.passes):
        reason += ". It passes without some of the other changes, and fails with them"
    return Rejection("gate", reason, failure.outcome.output, job=failure.job.id)


def _as_one_of(facts: Facts, whole: GateRun, own: Rejection, shown_first: bool) -> Rejection:
    number = count((whole.tree & facts.pending).bit_count(), "change")
    reason = (
        f"{own.reason}. It is one of {number} that fail one by one, and together too. "
        "If they can pass only together, set planner.together"
    )
    if not shown_first or whole.outcome.output == own.output:
        return replace(own, reason=reason)
    assert own.job
    output = whole_and_alone(whole.outcome.output, own.output, own.job)
    return Rejection("gate", reason, output, job=whole.job.id)
