"""What a run that is going waits for, if it has not got further for a while."""

from typing import Literal, NamedTuple

from common.domain.protocol.jobs import GateJob, Queue, ShadowJob
from common.domain.state.job_table import Posting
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


class Waiting(NamedTuple):
    cause: Cause
    # The job that has waited longest for it.
    posting: Posting | None = None


def waiting_for(state: State, now: float) -> Waiting | None:
    if not state.going:
        return None
    if state.downloads and now - state.progressed < STALE_SECONDS:
        return Waiting("download")
    if now - state.progressed < QUIET_SECONDS:
        return None
    docket, ledger = state.docket, state.ledger
    if ledger.outages.keys() - {"shadow"}:
        return Waiting("provider")
    for queue, role in _SERVED_BY.items():
        if (queued := docket.oldest(queue, "queued")) and not docket.oldest(queue, "running"):
            return Waiting(role, queued)
    running = (p for p in docket.running.values() if not isinstance(p.job, ShadowJob))
    if (oldest := next(running, None)) is None:
        return Waiting("person") if state.waits else None
    if oldest.call in ledger.out:
        return Waiting("model", oldest)
    if oldest.call in ledger.waiting:
        return Waiting("budget", oldest)
    return Waiting("gate" if isinstance(oldest.job, GateJob) else "command", oldest)
