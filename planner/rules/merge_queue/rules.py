"""The merge queue as the scheduler calls it: what to decide now, and what a judge is to run.

Gate jobs are issued empty, as many as there are runs worth making, so the queue's depth shows the
demand for judges. A job gets the most useful of those runs at the moment that it is claimed.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from common.domain.protocol import events as e
from common.domain.protocol.jobs import Candidate, GateCapacity, GateJob
from common.domain.state.phases import Queued
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from planner.rules.merge_queue import batching, together
from planner.rules.merge_queue.facts import WantedRun, failures_lacking
from planner.rules.merge_queue.plan import plan

# With no `judge.parallel`, the hosts' room is the only limit up to this.
MOST_AT_ONCE = 64
# The most jobs that wait for a judge.
MOST_WAITING = 16


class _Run(NamedTuple):
    """A run worth making. Its content can be large, so it is made only for a claim."""

    fill: Callable[[GateJob], GateJob]
    alone: bool = False
    probe: bool = False


def advance(state: State, now: float) -> e.Event | None:
    merging = state.merging
    if decision := _decide(state):
        return decision
    runs = _runs_to_begin(state, now)
    if surplus := tuple(merging.unassigned)[len(runs) :]:
        return e.GatesCancelled(surplus)
    if len(merging.unassigned) == len(runs):
        return None
    room = merging.room(state.mission)
    # A gate may mostly wait, but a probe is mostly its runner starting up.
    if room.cores is not None and runs[-1].probe:
        room = GateCapacity(None, max(room.cores, 1.0), room.memory_mb)
    return e.JobIssued(GateJob(state.jobs.next_id(), state.head, room=room))


def assign(state: State, job_id: str, now: float) -> e.Event:
    """A judge asks for a job that has no content yet."""
    job = state.jobs.all[job_id].job
    assert isinstance(job, GateJob)
    if runs := _runs_to_begin(state, now):
        return e.GateAssigned(runs[0].fill(replace(job, at=int(now), alone=runs[0].alone)))
    return e.GatesCancelled((job_id,))


def _decide(state: State) -> e.Event | None:
    merging = state.merging
    if proofs := merging.proofs:
        if proofs[-1].outcome.passed:
            return e.PassAccepted(proofs[-1].job.id)
        return None if failures_lacking(state, proofs) else e.HeadRefused(proofs[-1].job.id)
    if merging.stacked:
        return e.PassAccepted(merging.stacked.job.id)
    if not state.sound or state.rewrites.next_source:
        return None
    if merging.search:
        if batching.can_refill(state) or batching.lacks_earlier_changes(state):
            return e.SearchEnded()
        return plan(state, MOST_WAITING).decision
    return together.settle(state) if together.is_complete(state) else None


def _runs_to_begin(state: State, now: float) -> list[_Run]:
    out = state.merging.out.values()
    # Halted by the clock, or by trouble that the gate would only run into again.
    is_off = state.halt and state.halt.kind in ("budget", "environment")
    free = _limit(state) - len(out)
    if is_off or free <= 0 or any(run.job.alone for run in out):
        return []
    runs = _runs_worth_making(state, now)
    if runs and runs[0].alone:
        return [] if out else runs[:1]
    return list(takewhile(lambda run: not run.alone, runs[:free]))


def _limit(state: State) -> int:
    merging = state.merging
    if merging.clashes:
        return 1
    room = merging.room(state.mission)
    return room.copies or (MOST_AT_ONCE if merging.durations else 1)


def _runs_worth_making(state: State, now: float) -> list[_Run]:
    merging, waiting = state.merging, batching.next_batch(state)
    baseline = state.landings[-1].baseline if state.landings else None
    if state.rewrites.next_source or not state.sound:
        if state.halt:
            return []
        if not (proving := [job for job, r in merging.out.items() if r.job.purpose == "prove"]):
            onto = state.rewrites.next_source.base if state.rewrites.next_source else state.head
            return [_Run(partial(replace, onto=onto, purpose="prove"), bool(merging.proofs))]
        # The first batch may be gated beside the base, and is judged against what that shows.
        if state.landings or state.mission.planner.together:
            return []
        baseline = proving[0]
    if merging.search:
        if not state.sound or batching.cure_is_coming(state, now):
            return []
        return [
            _Run(partial(_search_job, state, want), want.alone, bool(want.tests))
            for want in plan(state, MOST_WAITING).wants
        ]

    def batch(job: GateJob) -> GateJob:
        whole = (together.candidate(state),) if state.mission.planner.together else ()
        changes = whole or _candidates(state, waiting.values())
        return replace(job, onto=state.head, candidates=changes, purpose="batch", baseline=baseline)

    def stack(job: GateJob) -> GateJob:
        changes = _candidates(state, waiting.values())
        return replace(job, onto=state.work_start, candidates=changes, purpose="stack")

    ready = bool(waiting) and not batching.worth_waiting(state, now)
    if not state.mission.planner.together:
        return [_Run(batch)] if ready else []
    if merging.out or merging.stacked:
        return []
    if together.is_complete(state) and not (merging.draft.refusal or together.settle(state)):
        return [_Run(batch)]
    return [_Run(stack)] if ready else []


def _search_job(state: State, want: WantedRun, job: GateJob) -> GateJob:
    search = state.merging.search
    assert search
    head = search.head_under(want.tree)
    named = (clue.test for run in search.runs for clue in run.outcome.clues) if want.tests else ()
    tests = {test.id: test for test in named}
    # Their checks were run again, where that was needed, when they were first stacked.
    changes = (
        replace(c, recheck=None, former=None) for c in search.changes_in(want.tree & ~head.tree)
    )
    return replace(
        job,
        onto=head.commit,
        candidates=tuple(changes),
        purpose=want.purpose,
        baseline=head.baseline,
        tests=tuple(tests[name] for name in want.tests),
        repeats=want.repeats,
        batch=search.runs[0].job.id,
    )


def _candidates(state: State, rows: Iterable[TaskRow]) -> tuple[Candidate, ...]:
    def candidate(row: TaskRow) -> Candidate:
        assert isinstance(row.phase, Queued)
        plain = Candidate(row.id, row.task.title, row.phase.change, deleted_tests=row.deleted_tests)
        if plain.change.base in state.rewrites.former_heads:
            return replace(plain, recheck=row.task, former=row.former)
        return plain

    return tuple(map(candidate, rows))
