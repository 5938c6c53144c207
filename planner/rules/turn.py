"""One turn of a run's scheduler: reports and asks in, one log entry out. Pure."""

from collections.abc import Iterable

from common.domain.fold.fold import apply
from common.domain.fold.replay import Replay
from common.domain.protocol.events import FORMAT, Event, LogEntry, SchedulerStarted
from common.domain.protocol.requests import Claim, SchedulerRequest
from common.domain.state.state import CLOCK_ENTRY_SECONDS
from planner.rules.decide import decide
from planner.rules.merge_queue.rules import assign
from planner.rules.request_handlers import admit, wants_content

# Bounds the size of an entry, and the time for which a turn keeps the process busy.
MAX_EVENTS = 500


def due(replay: Replay, now: float) -> bool:
    """Whether there is anything to write although nobody has asked for anything."""
    state = replay.state
    assert state
    # After the clock was set back, the run's own time stands still until an entry records that.
    if replay.holding or not 0 <= now - state.now < CLOCK_ENTRY_SECONDS:
        return True
    return decide(state, now) is not None


def take_turn(
    replay: Replay,
    asks: Iterable[SchedulerRequest],
    now: float,
    taking_over: str | None = None,
    found: Iterable[Event] = (),
) -> LogEntry:
    """Bring the replay's state forward, and return the entry that lets others do the same.

    `found` is what a scheduler that takes over has found wrong on the bus.
    If the entry cannot be appended, the state is ahead of the log and must be thrown away.
    """
    state = replay.begin(now, taking_over=taking_over is not None)
    events: list[Event] = []

    def record(event: Event | None) -> bool:
        if event:
            apply(state, event)
            events.append(event)
        return event is not None

    def decide_all() -> None:
        while len(events) < MAX_EVENTS and record(decide(state, now)):
            pass

    if taking_over:
        record(SchedulerStarted(taking_over))
    for event in found:
        record(event)
    # What a judge is to run at the gate depends on all that can be decided before.
    gate_claims = []
    for ask in asks:
        if isinstance(ask, Claim) and ask.job in state.merging.unassigned:
            gate_claims.append(ask)
        else:
            record(admit(state, ask))
    decide_all()
    for claim in gate_claims:
        if wants_content(state, claim):
            record(assign(state, claim.job, now))
        record(admit(state, claim))
        decide_all()
    return LogEntry(FORMAT, now, tuple(events), replay.seen)
