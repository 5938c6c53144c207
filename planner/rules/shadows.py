"""When a shadow judge is asked, and how it gives way to the run's own needs."""

from common.domain.protocol import events as e
from common.domain.protocol.jobs import JudgeJob, Shadowed, ShadowJob
from common.domain.state.budget import broken, span
from common.domain.state.job_table import JobRow
from common.domain.state.ledger import Spend, worst_case
from common.domain.state.state import State

# It may use this share of each ceiling, and none once the run as a whole has used half.
OWN_SHARE, RUNS_SHARE = 0.1, 0.5
MOST_FAILURES = 3
# How long a run that has nothing else to do waits for second opinions.
PATIENCE_SECONDS = 30.0


def ask(state: State, now: float) -> e.Event | None:
    if not state.shadow.due or not (state.sound or state.landings):
        return None
    judged = state.jobs.all[next(iter(state.shadow.due))].job
    assert isinstance(judged, JudgeJob)
    return e.JobIssued(ShadowJob(state.jobs.next_id(), judged.id, judged.task, judged.change))


def abandon(state: State, now: float) -> e.Event | None:
    """Even in the middle of a call, since nothing may wait for a shadow for long."""
    if not state.shadow.open:
        return None
    active, elapsed, limit = state.jobs.active, state.elapsed_at(now), state.mission.budget.time
    if state.halt or state.shortfall:
        why = "the run was stopping"
    elif not state.mission.judge.shadow:
        why = "it was taken out of the mission"
    elif limit and elapsed + state.seconds_elsewhere >= RUNS_SHARE * span(limit):
        why = "half of budget.time was used"
    elif (
        active.total() == active["shadow"]
        and elapsed - state.shadow.last_result >= PATIENCE_SECONDS
    ):
        why = "the run had nothing else to wait for"
    else:
        return None
    return e.JobFinished(next(iter(state.shadow.open)), Shadowed(None, why))


def give_way(state: State, job_row: JobRow, cost: Spend) -> e.Event | None:
    """End a shadow's job where any other would wait, or stop the run."""
    ledger, budget = state.ledger, state.mission.budget
    own = sum((worst_case(c) for c in ledger.out.values() if c.role == "shadow"), _spent(state))
    if key := broken(budget, (own + cost) * (1 / OWN_SHARE)):
        why = f"it may use only a tenth of budget.{key}"
    elif key := broken(budget, (state.taken_in_all + cost) * (1 / RUNS_SHARE)):
        why = f"half of budget.{key} was used"
    elif (outage := ledger.outages.get("shadow")) and outage.failures >= MOST_FAILURES:
        why = f"its model kept failing: {outage.reason}"
    else:
        return None
    return e.JobFinished(job_row.id, Shadowed(None, why))


def _spent(state: State) -> Spend:
    tallies = (tally for (role, _), tally in state.ledger.tallies.items() if role == "shadow")
    spends = (Spend(t.usd + t.lost_usd, t.tokens, t.calls + t.lost_calls) for t in tallies)
    return sum(spends, Spend())
