"""Folds a log in the order in which its scheduler saw it.

A report can reach the log while the scheduler is deciding, and so stand before a decision that
knew nothing of it. Each entry by the scheduler therefore names the last report that it had
folded, and later reports are held back until an entry names them. Every reader arrives at exactly
the state that the scheduler had.
"""

from collections import deque
from collections.abc import Callable

from common.domain.fold.fold import advance, apply
from common.domain.protocol.events import Event, LogEntry, RunStarted, SchedulerStarted
from common.domain.state.state import State

Listener = Callable[[State, Event, float], None]


class Replay:
    def __init__(self, listener: Listener | None = None) -> None:
        """`listener` hears of every event that took effect, just after it did."""
        self.state: State | None = None
        self.listener = listener
        # Sequences: the last entry fed, the last report folded, the scheduler's last entry.
        self.position = self.seen = self.written = 0
        # The time in the last entry fed, which tells this log from another of the same name.
        self.stamp = 0.0
        # Entries fed since the last checkpoint. None once this is more than a fold of the log.
        self.unsaved: int | None = 0
        self._held: deque[tuple[int, LogEntry]] = deque()

    def feed(self, sequence: int, entry: LogEntry) -> None:
        self.position, self.stamp = sequence, entry.at
        if self.unsaved is not None:
            self.unsaved += 1
        if entry.seen is None:
            self._held.append((sequence, entry))
            return
        self.written = sequence
        taking_over = bool(entry.events) and isinstance(entry.events[0], SchedulerStarted)
        self.begin(entry.at, entry.seen, taking_over=taking_over)
        self._fold(entry)

    @property
    def holding(self) -> bool:
        return bool(self._held)

    @property
    def begun(self) -> bool:
        """Whether the log has the start of a run. Reports can outlive it, on a new store."""
        events = (event for _, entry in self._held for event in entry.events)
        return bool(self.state) or any(isinstance(event, RunStarted) for event in events)

    def begin(self, at: float, seen: int | None = None, *, taking_over: bool = False) -> State:
        """What comes before the decisions of a scheduler's entry: its clock and its reports."""
        if self.state and taking_over:
            # Time during which nobody scheduled the run does not count against it.
            self.state.now = at
        elif self.state:
            advance(self.state, at)
        self.release(seen)
        assert self.state
        self.state.now = at
        return self.state

    def release(self, up_to: int | None = None) -> None:
        """Fold reports that are held back. A reader that will feed no more releases them all."""
        if up_to is None:
            self.unsaved = None
        while self._held and (up_to is None or self._held[0][0] <= up_to):
            self.seen, entry = self._held.popleft()
            self._fold(entry)

    def _fold(self, entry: LogEntry) -> None:
        for event in entry.events:
            if self.state is None and isinstance(event, RunStarted):
                self.state = State(event.run_spec, entry.at)
            elif self.state is None or not apply(self.state, event):
                continue
            if self.listener:
                self.listener(self.state, event, entry.at)
