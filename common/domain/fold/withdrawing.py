"""Takes back what is out for a task or at the gate, so that it can end or go on later."""

from collections.abc import Iterable
from functools import partial

from common.domain.protocol.jobs import WorkJob
from common.domain.state.merging import Bisection
from common.domain.state.phases import (
    Busy,
    Interrupted,
    Queued,
    Ready,
    Stacked,
    Unapproved,
    Waiting,
)
from common.domain.state.state import ChangeApproval, PlanApproval, State
from common.domain.state.task_table import PLAN, TaskRow


def withdraw(state: State, row: TaskRow) -> None:
    """Drop whatever is out for a task: its job, its wait, its part in a gate run."""
    state.waits.pop(row.id, None)
    if isinstance(row.phase, Busy):
        state.jobs.take_back(state.jobs.all[row.phase.job], "closed")
    elif isinstance(row.phase, Queued):
        withdraw_gate(state)


def interrupt(state: State, row: TaskRow) -> None:
    """Withdraw a task, and keep all of it that is finished or paid for."""
    phase, wait = row.phase, state.waits.get(row.id)
    withdraw(state, row)
    if state.format == 1:
        # It kept only a change that was ready to land.
        row.tries_on_rung, row.kept = 0, phase if isinstance(phase, Queued) else None
        return
    match phase:
        case Waiting() | Ready():
            pass
        case Busy(job) if _is_unpaid_attempt(state, job):
            row.tries_on_rung -= 1
        case Busy() | Unapproved():
            guarded = wait.paths if isinstance(wait, ChangeApproval) else ()
            row.kept = Interrupted(phase, guarded)
        case Stacked():
            assert row.change
            row.kept = Queued(row.change, state.elapsed)
        case _:
            row.kept = phase


def _is_unpaid_attempt(state: State, job: str) -> bool:
    return isinstance(state.jobs.all[job].job, WorkJob) and job not in state.ledger.by_job


def reopen(state: State, rows: list[TaskRow]) -> None:
    for row in rows:
        withdraw(state, row)
        row.commit = row.delivered_at = None
        row.reopened_in = state.iteration.number
    state.tasks.reopen(rows, partial(interrupt, state))
    plan = state.waits.get(PLAN)
    proposed = set(plan.tasks if isinstance(plan, PlanApproval) else ())
    state.unproposed = [
        row.id
        for row in state.tasks.lane(Waiting).values()
        if not row.approved and row.id not in proposed
    ]


def withdraw_gate(state: State) -> None:
    """Drop every gate job, and all that has been learned and not yet acted on."""
    merging = state.merging
    cancel_gates(state, (*merging.unassigned, *merging.out))
    merging.proofs, merging.stacked, merging.search = [], None, None
    merging.bisection = Bisection()


def withdraw_search(state: State) -> None:
    merging = state.merging
    cancel_gates(state, [job for job, run in merging.out.items() if run.job.purpose != "prove"])
    merging.search = None


def cancel_gates(state: State, jobs: Iterable[str]) -> None:
    for job in jobs:
        state.jobs.take_back(state.jobs.all[job], "closed")
        state.merging.forget(job)
