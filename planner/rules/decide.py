"""The scheduler: `decide(state, now)` returns what happens next in a run.

It is a pure function, and returns one small step. The caller folds that step into the state and
asks again, until nothing is returned. The rules below are tried in order.
"""

from collections.abc import Callable

from common.domain.protocol import events as e
from common.domain.protocol.jobs import JudgeJob, PlanJob, WorkJob
from common.domain.state.phases import Again, Interrupted, Ready, Rejected, Worked
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from planner.rules import (
    approvals,
    budget_grants,
    findings,
    iteration,
    notes,
    pilot,
    reviews,
    safeguards,
    shadows,
)
from planner.rules.merge_queue import rules as merge_queue
from planner.rules.retries import remedy

Rule = Callable[[State, float], e.Event | None]


def decide(state: State, now: float) -> e.Event | None:
    if state.going:
        for rule in _RULES:
            if event := rule(state, now):
                return event
    return None


def _raise_format(state: State, now: float) -> e.Event | None:
    return e.FormatRaised(e.FORMAT) if state.format < e.FORMAT else None


def _may_begin_early(state: State) -> bool:
    """Whether work can neither spend nor leave a trace, so may go on beside the base's gate run.

    All other work waits until the gate is known to pass where it starts.
    """
    mission = state.mission
    free = not mission.rung(0).spends_on and mission.sandbox.closed
    return free and not (state.landings or state.merging.proofs)


def _judge_changes(state: State, now: float) -> e.Event | None:
    row = state.tasks.first(Worked)
    if row is None or (state.mission.judge.model and not (state.sound or state.landings)):
        return None
    assert isinstance(row.phase, Worked)
    job = JudgeJob(
        state.jobs.next_id(),
        row.task,
        row.attempts,
        row.phase.change,
        by_model=state.run_spec.rung(row.task, row.rung).spends_on is not None,
        counted=row.counted == row.phase.change,
        retried=any(s.rejection.cause not in ("setup", "crash") for s in row.setbacks),
    )
    return e.JobIssued(reviews.prepared(state, row, job))


def _remedy_rejections(state: State, now: float) -> e.Event | None:
    """Also in a halt. A task that was left refused would escape `retry`, and then fail on
    resuming, for what the mission said before it was corrected.
    """
    if not (state.sound or state.landings):
        return None
    remedies = (remedy(state, row) for row in state.tasks.lane(Rejected).values())
    return next((r for r in remedies if not (state.halt and isinstance(r, e.JobIssued))), None)


def _resume_tasks(state: State, now: float) -> e.Event | None:
    row = state.tasks.first(Interrupted)
    return e.TaskResumed(row.id) if row and state.sound and not state.halt else None


def _start_tasks(state: State, now: float) -> e.Event | None:
    if state.halt or not (state.sound or _may_begin_early(state)):
        return None
    if state.iteration.cut:
        row = state.tasks.first(Ready) or state.tasks.first(Again)
        return e.TaskEnded(row.id, "cancelled", "the judge ended the iteration") if row else None
    if state.pilot_size and state.pilot is None and (sample := pilot.choose(state)):
        return sample
    row = _next_to_start(state)
    if row is None:
        return None
    if row.task.kind == "area":
        may_delegate = len(row.lineage()) < state.mission.planner.depth
        account = notes.for_area(state, row)
        plan = PlanJob(state.jobs.next_id(), row.iteration, row.task, may_delegate, account)
        return e.JobIssued(plan)
    job = WorkJob(
        state.jobs.next_id(),
        row.task,
        row.attempts + 1,
        row.rung,
        notes.setbacks(state, row),
        notes.for_worker(state, row),
        early=not state.sound,
    )
    return e.JobIssued(job)


def _next_to_start(state: State) -> TaskRow | None:
    if not budget_grants.out_of_retries(state) and (row := state.tasks.first(Again)):
        return row
    return pilot.next_ready(state) if state.pilot_size else state.tasks.first(Ready)


def _come_to_rest(state: State, now: float) -> e.Event | None:
    """With no job out and none to issue, the run stops, waits, or closes its iteration."""
    if state.jobs.queued or state.jobs.running:
        return None
    if state.halt:
        return e.RunStopped(state.halt)
    if state.shortfall and state.jobs.parked:
        return e.RunStopped(e.Halt("budget", state.shortfall))
    if state.tasks.lane(Again):
        limit = state.mission.budget.retries
        return e.RunStopped(e.Halt("budget", f"budget.retries ({limit}) is used up"))
    if state.waits:
        return approvals.stop_or_wait(state)
    if not state.tasks.open():
        return iteration.close(state)
    return e.RunStopped(e.Halt("pilot", "the pilot is done"))


_RULES: tuple[Rule, ...] = (
    _raise_format,
    shadows.abandon,
    safeguards.keep_time,
    safeguards.trip_breaker,
    safeguards.give_up_on_killers,
    safeguards.park_when_halted,
    budget_grants.warn,
    approvals.propose_plan,
    approvals.apply_defaults,
    iteration.plan,
    _judge_changes,
    _remedy_rejections,
    _resume_tasks,
    _start_tasks,
    findings.count,
    budget_grants.grant,
    budget_grants.break_standstill,
    merge_queue.advance,
    shadows.ask,
    _come_to_rest,
)
