"""One turn of a run's scheduler: reports and asks in, one log entry out. Pure."""

from collections.abc import Iterable

from common.asks import Ask
from common.events import FORMAT, Entry, Event, SchedulerStarted
from common.run.fold import apply
from common.run.replay import Replay
from common.run.state import CLOCK_ENTRY_SECONDS
from planner.decide import decide
from planner.desk import admit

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
    replay: Replay, asks: Iterable[Ask], now: float, taking_over: str | None = None
) -> Entry:
    """Bring the replay's state forward, and return the entry that lets others do the same.

    If the entry cannot be appended, the state is ahead of the log and must be thrown away.
    """
    state = replay.begin(now, taking_over=taking_over is not None)
    events: list[Event] = []

    def record(event: Event | None) -> bool:
        if event:
            apply(state, event)
            events.append(event)
        return event is not None

    if taking_over:
        record(SchedulerStarted(taking_over))
    for ask in asks:
        record(admit(state, ask))
    while len(events) < MAX_EVENTS and record(decide(state, now)):
        pass
    return Entry(FORMAT, now, tuple(events), replay.seen)
