"""The notices that a run's state calls for. A key is the same whoever derives it, and whenever."""

from collections.abc import Iterator, Sequence

from common.base.record import Tagged
from common.base.text import clip, count, dollars, one_line
from common.domain.mission.mission import Occasion
from common.domain.state import budget
from common.domain.state.state import State
from nightcrew.views.report.failures import failures
from nightcrew.views.text import estimate
from nightcrew.views.text.final_summary import describe_wait, how_to_resume, task_counts

BODY_BYTES, WAITS_SHOWN = 2500, 5


class Notice(Tagged, frozen=True):
    key: str
    kind: Occasion
    run: str
    title: str
    body: str
    # The run's clock when it was generated.
    at: float
    # The channels that the mission had then.
    channels: tuple[str, ...] = ()


def during(state: State) -> Iterator[Notice]:
    """What cannot wait until the run comes to rest."""
    if state.ended:
        return
    for key, (_, limit) in budget.usage(state).items():
        if key in state.warned:
            body = (
                estimate.spending(state),
                estimate.progress(state),
                estimate.cost_to_finish(state),
            )
            yield _notice(
                state, "budget", f"{key}-{limit:g}", f"has used 80% of budget.{key}", body
            )
    if state.waits:
        waits = list(state.waits.items())
        lines = [
            line for wait in waits[:WAITS_SHOWN] for line in describe_wait(state, *wait, afar=True)
        ]
        what = f"waits for {count(len(waits), 'decision')}"
        yield _notice(state, "person", f"{waits[0][1].since:.3f}", what, lines)


def at_rest(state: State, remarks: Sequence[str], held_up: bool) -> Iterator[Notice]:
    """A pause or a pilot was asked for, and a wait for a person has had its notice."""
    if ended := state.ended:
        # A run that is reopened and ends again has had more jobs.
        which = f"{ended.status}-{len(state.jobs.all)}"
        what = "succeeded" if ended.status == "succeeded" else f"ended: {ended.status}"
        if held_up:
            which, what = f"{which}-undelivered", "could not deliver its result"
        yield _notice(state, "end", which, what, [ended.reason or "", *_account(state), *remarks])
    elif (stop := state.stopped) and stop.kind in ("breaker", "budget", "environment"):
        kind: Occasion = "breaker" if stop.kind == "breaker" else "end"
        body = [stop.reason, how_to_resume(state, stop), *_account(state), *remarks]
        yield _notice(state, kind, f"stopped-{state.elapsed:.3f}", f"stopped: {stop.kind}", body)


def covered(notice: Notice, earlier: Sequence[Notice]) -> bool:
    """A person who was told of a wait is not told again of those that were open then."""
    if notice.kind != "person":
        return any(other.key == notice.key for other in earlier)
    since = float(notice.key.partition("-")[2])
    return any(other.kind == "person" and round(other.at, 3) >= since for other in earlier)


def _account(state: State) -> Iterator[str]:
    yield f"Tasks: {task_counts(state)}. Cost: {dollars(state.ledger.spent.usd)}."
    for group in failures(state)[:3]:
        yield f"{group.count:,} {group.state}, such as: {one_line(group.kinds[0].reason)}"
    if state.branch_head != state.branch_base:
        yield f"The branch {state.mission.branch} is at {state.branch_head[:10]}."


def _notice(state: State, kind: Occasion, which: str, what: str, lines: Sequence[str]) -> Notice:
    name, body = state.run_spec.name, "\n".join(one_line(line, 600) for line in lines if line)
    return Notice(
        f"{kind}-{which}", kind, name, f"{name} {what}", clip(body, BODY_BYTES), state.now
    )
