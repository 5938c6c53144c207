"""Decides which model calls and tool calls the budget allows.

A call goes out only if its worst case fits beside all that is spent and reserved, so the ceiling
holds however the calls turn out. A call that could fit once others have settled waits for them.
All of that is decided at the smallest output cap, and a larger one is granted from what is left.
"""

from common.domain.mission.task import Rejection
from common.domain.protocol import events as e
from common.domain.protocol.jobs import ShadowJob, WorkJob
from common.domain.state.budget import amount, broken, usage
from common.domain.state.job_table import JobRow
from common.domain.state.ledger import Spend, most_extra, with_extra, worst_case
from common.domain.state.state import State
from planner.rules import shadows

WARN_AT = 0.8
# Until an attempt has finished, one is expected to cost this many worst cases of its first call.
FIRST_GUESS = 3
STANDSTILL_SECONDS = 60.0
# An agent program that gives way starts over, so it waits for longer than a long reply takes.
PROGRAM_STANDSTILL_SECONDS = 900.0


def grant(state: State, now: float) -> e.Event | None:
    ledger = state.ledger
    if not ledger.waiting:
        return None
    for call in sorted(ledger.waiting.values(), key=lambda call: _urgency(state, call)):
        job_row, cost = state.jobs.all[call.job], worst_case(call)
        if refusal := refuse(state, job_row, cost):
            return refusal
        if ledger.out_by_model[call.model] >= ledger.throttle.get(call.model, float("inf")):
            continue
        taken = state.taken_in_all
        if _starts_an_attempt(state, call):
            if state.shortfall:
                return e.JobsParked((call.job,))
            taken += _kept_for_others(state, cost)
        # Calls behind this one wait too: they would take what it is waiting for.
        if broken(state.mission.budget, taken + cost):
            return None
        extra = _extra(state, job_row, call, taken)
        return None if extra is None else e.CallGranted(call.id, extra)
    return None


def _extra(state: State, job_row: JobRow, call: e.Call, taken: Spend) -> int | None:
    """How far above the smallest cap a call may go. None if it should wait for more.

    It gets an equal share of what is free, and one share is kept back: a call that is lost is
    charged all that it reserved, and that must not be what ends the run or the task.
    """
    ledger, budget = state.ledger, state.mission.budget

    def cost(extra: int) -> Spend:
        return worst_case(with_extra(call, extra))

    if call.insists:
        extra = most_extra(call, lambda extra: not refuse(state, job_row, cost(extra)))
        return None if broken(budget, state.taken_in_all + cost(extra)) else extra
    shares = len(ledger.waiting) + len(ledger.out) + 1
    return most_extra(
        call,
        lambda extra: (
            not broken(budget, taken + cost(extra * shares))
            and not refuse(state, job_row, cost(extra * 2))
        ),
    )


def break_standstill(state: State, now: float) -> e.Event | None:
    """Free one slot when calls have waited long with nothing moving.

    They may be waiting for a job whose holder died, while that job waits for one of their slots.
    The call that has waited longest gives way, so that in time every queue gets a slot back.
    """
    still = state.elapsed_at(now) - state.calls_moved
    if still < STANDSTILL_SECONDS:
        return None
    for call in state.ledger.waiting.values():
        job_row = state.jobs.all[call.job]
        if still >= PROGRAM_STANDSTILL_SECONDS or not _would_pay_again(state, job_row):
            return e.JobReturned(job_row.id, job_row.epoch)
    return None


def _would_pay_again(state: State, job_row: JobRow) -> bool:
    job = job_row.job
    by_program = isinstance(job, WorkJob) and state.run_spec.rung(job.task, job.rung).via
    return bool(by_program) and job.id in state.ledger.by_job


def refuse(state: State, job_row: JobRow, cost: Spend) -> e.Event | None:
    """What to do with a job that wants something that no amount of waiting will make fit."""
    if isinstance(job_row.job, ShadowJob):
        return shadows.give_way(state, job_row, cost)
    if state.halt and state.jobs.stops_on_halt(job_row):
        return e.JobsParked((job_row.id,))
    budget, spent = state.mission.budget, state.spent_in_all
    row = state.task_row_of(job_row)
    if row and (key := broken(budget.task, state.spent_on(row) + cost)):
        limit = amount(key, getattr(budget.task, key))
        return e.TaskRejected(
            row.id, Rejection("budget", f"budget.task.{key} ({limit}) is used up")
        )
    if key := broken(budget, spent + cost):
        limit, used, more = (amount(key, getattr(of, key)) for of in (budget, spent, cost))
        used += " is used" + " in all repositories" * bool(state.run_spec.repository)
        shortfall = f"budget.{key} is {limit}: {used}, and the next call may take {more}"
        return e.JobsParked((job_row.id,), shortfall)
    return None


def out_of_retries(state: State) -> bool:
    limit = state.mission.budget.retries
    return limit is not None and state.retries >= limit


def warn(state: State, now: float) -> e.Event | None:
    for key, (used, limit) in usage(state).items():
        # Every run has a first iteration, so beginning it is no news.
        least = 1 if key == "iterations" else 0
        if used >= WARN_AT * limit and used > least and key not in state.warned:
            return e.BudgetWarned(key)
    return None


def _urgency(state: State, call: e.Call) -> tuple[bool, bool, int]:
    """Reviews first, as they land what is paid for; then attempts under way; then the oldest."""
    return call.role != "judge", _starts_an_attempt(state, call), int(call.job[1:])


def _starts_an_attempt(state: State, call: e.Call) -> bool:
    return call.role == "worker" and call.job not in state.ledger.by_job


def _kept_for_others(state: State, cost: Spend) -> Spend:
    """When money is short, a new attempt waits until it and those under way could all finish."""
    ledger = state.ledger
    under_way = sum(
        isinstance(job_row.job, WorkJob) and (job in ledger.by_job or job_row.call in ledger.out)
        for job, job_row in state.jobs.running.items()
    )
    if not under_way:
        return Spend()
    total, finished = state.statistics.attempt_costs
    return (total * (1 / finished) if finished else cost * FIRST_GUESS) * under_way
