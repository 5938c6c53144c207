"""When `planner.findings` is run to check the changes that wait for it."""

from itertools import islice

from common.domain.protocol import events as e
from common.domain.protocol.jobs import FindingsJob
from common.domain.state.phases import Uncounted
from common.domain.state.state import State

MOST_CHANGES = 2000
# While more work is coming, a change waits for this many runs' time, so that most runs serve many.
RUNS_WAITED, LEAST_WAIT = 3, 2.0


def count(state: State, now: float) -> e.Event | None:
    if (first := state.tasks.first(Uncounted)) is None:
        return None
    last = state.jobs.all.get(state.findings.job or "")
    if (last and last.status != "closed") or (state.halt and state.halt.kind == "environment"):
        return None
    assert isinstance(first.phase, Uncounted)
    wait = max(LEAST_WAIT, RUNS_WAITED * last.seconds if last else 0.0)
    if state.jobs.active["work"] and state.elapsed_at(now) - first.phase.since < wait:
        return None
    rows = islice(state.tasks.lane(Uncounted).values(), MOST_CHANGES)
    changes = tuple((row.task, row.change) for row in rows if row.change)
    return e.JobIssued(FindingsJob(state.jobs.next_id(), changes))
