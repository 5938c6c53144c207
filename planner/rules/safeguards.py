"""The rules that stop a run, or one of its jobs, from going on for ever."""

from common.base.text import duration
from common.domain.mission.task import KINDS, Rejection
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Failed
from common.domain.state.budget import span
from common.domain.state.phases import Rejected
from common.domain.state.state import State

# Holders that may die with one job, with no progress between, before the job takes the blame.
MAX_DEATHS = 8
# A broken environment fails every task alike, so it trips the breaker sooner than bad work does.
ENVIRONMENT_STREAK = 5
OUTAGE_FAILURES = 5
# A provider that has never answered is more likely misconfigured than down.
UNTRIED_PATIENCE = 20.0


def keep_time(state: State, now: float) -> e.Event | None:
    budget = state.mission.budget
    if budget.time and state.elapsed_at(now) + state.seconds_elsewhere >= span(budget.time):
        if jobs := (*state.jobs.running, *state.jobs.queued):
            return e.JobsParked(jobs)
        return e.RunStopped(e.Halt("budget", f"budget.time ({budget.time}) is used up"))
    if budget.task.time:
        limit, elapsed = span(budget.task.time), state.elapsed_at(now)
        for job_row in state.jobs.running.values():
            row = state.task_row_of(job_row)
            if row and row.seconds + job_row.seconds + elapsed - job_row.began >= limit:
                reason = f"budget.task.time ({budget.task.time}) is used up"
                return e.TaskRejected(row.id, Rejection("budget", reason))
    return None


def trip_breaker(state: State, now: float) -> e.Event | None:
    if state.halt:
        return None
    budget, streak = state.mission.budget, state.streak
    # A broken base is told as such, and changes that the gate refused together fail together.
    waits = not (state.sound or state.landings) or (
        streak.rejection and streak.rejection.cause == "gate" and state.tasks.lane(Rejected)
    )
    if (last := streak.rejection) and state.tasks.open() and not waits:
        kind = KINDS[last.cause]
        limit = min(budget.breaker, ENVIRONMENT_STREAK) if kind == "environment" else budget.breaker
        if streak.length >= limit:
            reason = (
                f"{streak.length} {kind} failures in a row with the cause “{last.cause}”; "
                f"the last: {last.reason}"
            )
            return e.RunHalted(e.Halt("breaker", reason))
    for role, outage in state.ledger.outages.items():
        if role == "shadow":
            continue
        tallies = state.ledger.tallies.items()
        has_answered = outage.reachable or any(k[0] == role and t.calls for k, t in tallies)
        patience = span(budget.outage)
        patience = patience if has_answered else min(patience, UNTRIED_PATIENCE)
        if outage.failures >= OUTAGE_FAILURES and now - outage.since >= patience:
            reason = (
                f"{outage.failures} provider failures in a row for the {role}, over "
                f"{duration(now - outage.since)}; the last: {outage.reason}"
            )
            return e.RunHalted(e.Halt("breaker", reason))
    return None


def give_up_on_killers(state: State, now: float) -> e.Event | None:
    for job_row in state.jobs.running.values():
        if job_row.deaths >= MAX_DEATHS:
            reason = f"{job_row.deaths} processes in a row died while they held this job"
            return e.JobFinished(job_row.id, Failed(Rejection("crash", reason)))
    return None


def park_when_halted(state: State, now: float) -> e.Event | None:
    """Take back what has not begun. An agent at work is parked when it next asks for something."""
    if not state.halt:
        return None
    job_table, ledger = state.jobs, state.ledger
    if job_table.depth["work"] or job_table.depth["plan"]:
        return e.JobsParked(
            tuple(j for j, p in job_table.queued.items() if job_table.stops_on_halt(p))
        )
    # A judge would otherwise hold the run open while it waits for a provider that is down.
    hopeless = tuple(call.job for call in ledger.waiting.values() if call.role in ledger.outages)
    return e.JobsParked(hopeless) if hopeless else None
