"""Says what a run is waiting for."""

from common.base.text import count, duration, megabytes, one_line, some
from common.domain.state.state import State
from common.domain.state.waiting import Stall, waiting_for
from nightcrew.views.text.narration import doing


def waiting(state: State, now: float) -> str | None:
    if (found := waiting_for(state, now)) is None:
        return None
    if found.cause == "download":
        holder, (done, size) = next(iter(state.downloads.items()))
        return one_line(f"Waiting for a download by {holder}: {megabytes(done, size)}.")
    since = duration(now - state.progressed)
    return one_line(f"No progress for {since}. Waiting for {_what(state, found)}.", 600)


def _what(state: State, found: Stall) -> str:
    job = found.job_row and f"{found.job_row.id} ({doing(state, found.job_row.job)})"
    match found.cause:
        case "provider":
            role, outage = next(o for o in state.ledger.outages.items() if o[0] != "shadow")
            failures = count(outage.failures, "failure")
            return f"the {role}'s provider, after {failures}: {outage.reason.rstrip('.')}"
        case "planner" | "worker" | "judge":
            return f"a {found.cause} to take {job}. None is running, or all are busy"
        case "model":
            return f"a model's reply in {job}"
        case "budget":
            return f"room in the budget, or under a rate limit, for the next call of {job}"
        case "person":
            return f"a person: {some(list(state.waits))}"
        case _:
            assert found.job_row
            assert found.job_row.claimed
            what = "the gate" if found.cause == "gate" else "a command"
            return f"{what} in {job}, on {found.job_row.claimed.holder}"
