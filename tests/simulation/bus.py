"""A model of the bus: a log with two subjects, and work queues with leases."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import get_args

import msgspec

from common.domain.protocol.events import LogEntry
from common.domain.protocol.jobs import Queue, Ticket, queue_of
from tests.simulation.kernel import Kernel

LEASE_SECONDS = 10.0

_decoder = msgspec.json.Decoder(LogEntry)


class Log:
    def __init__(self, appended: Callable[[int, LogEntry], None], *, encoded: bool) -> None:
        self.entries: list[LogEntry] = []
        self._appended, self._encoded, self._last_decision = appended, encoded, 0

    def append(self, entry: LogEntry) -> int:
        if self._encoded:
            entry = _decoder.decode(msgspec.json.encode(entry))
        self.entries.append(entry)
        self._appended(len(self.entries), entry)
        return len(self.entries)

    def decide(self, entry: LogEntry, after: int) -> int | None:
        """None if another scheduler has written since `after`."""
        if after != self._last_decision:
            return None
        self._last_decision = self.append(entry)
        return self._last_decision


@dataclass(slots=True, eq=False)
class Message:
    sequence: int
    ticket: Ticket
    queue: Queue
    acknowledged: bool = False


class Queues:
    """Hands messages to free slots in any order, and again if nobody acknowledges them."""

    def __init__(self, kernel: Kernel, random: Random, deliver: Callable[[Message], None]) -> None:
        self._kernel, self._random, self._deliver = kernel, random, deliver
        names: tuple[Queue, ...] = get_args(Queue)
        self._free = {queue: random.choice((1, 2, 6)) for queue in names}
        self._ready: dict[Queue, list[Message]] = {queue: [] for queue in names}
        self._posted: set[tuple[str, int]] = set()
        self._remembers, self._sequence = random.random() < 0.5, 0

    def post(self, ticket: Ticket, *, past_the_window: bool) -> None:
        key = ticket.job.id, ticket.number
        if key in self._posted and self._remembers and not past_the_window:
            return
        self._posted.add(key)
        self._sequence += 1
        self._offer(Message(self._sequence, ticket, queue_of(ticket.job)))

    def let_go(self, message: Message, lease: float = LEASE_SECONDS) -> None:
        """The heartbeats for a delivery have stopped, and its slot is free or replaced."""
        self._free[message.queue] += 1
        if not message.acknowledged:
            self._kernel.later(lease, self._offer, message)
        self._hand_out(message.queue)

    def _offer(self, message: Message) -> None:
        self._ready[message.queue].append(message)
        self._hand_out(message.queue)

    def _hand_out(self, queue: Queue) -> None:
        ready = self._ready[queue]
        while ready and self._free[queue]:
            message = ready.pop(self._random.randrange(len(ready)))
            if not message.acknowledged:
                self._free[queue] -= 1
                self._deliver(message)
