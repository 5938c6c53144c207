"""What a run that is going waits for, if it has not got further for a while."""

from typing import Literal, NamedTuple

from common.domain.protocol.jobs import GateJob, Queue, ShadowJob
from common.domain.state.job_table import JobRow
from common.domain.state.state import State

Cause = Literal[
    "planner",
    "worker",
    "judge",
    "provider",
    "download",
    "model",
    "budget",
    "gate",
    "command",
    "person",
]
# Between two steps of a run in good health, it is not said to wait for anything.
QUIET_SECONDS = 5.0
# A download that has not been heard of for this long has stopped.
STALE_SECONDS = 30.0

_SERVED_BY: dict[Queue, Cause] = {
    "plan": "planner",
    "work": "worker",
    "judge": "judge",
    "gate": "judge",
}


class Stall(NamedTuple):
    cause: Cause
    # The job that has waited longest for it.
    job_row: JobRow | None = None


def waiting_for(state: State, now: float) -> Stall | None:
    if not state.going:
        return None
    if state.downloads and now - state.progressed < STALE_SECONDS:
        return Stall("download")
    if now - state.progressed < QUIET_SECONDS:
        return None
    job_table, ledger = state.jobs, state.ledger
    if ledger.outages.keys() - {"shadow"}:
        return Stall("provider")
    for queue, role in _SERVED_BY.items():
        if (queued := job_table.oldest(queue, "queued")) and not job_table.oldest(queue, "running"):
            return Stall(role, queued)
    running = (p for p in job_table.running.values() if not isinstance(p.job, ShadowJob))
    if (oldest := next(running, None)) is None:
        return Stall("person") if state.waits else None
    if oldest.call in ledger.out:
        return Stall("model", oldest)
    if oldest.call in ledger.waiting:
        return Stall("budget", oldest)
    return Stall("gate" if isinstance(oldest.job, GateJob) else "command", oldest)
