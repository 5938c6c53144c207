"""A run's log, and the marks that say which runs want a scheduler."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress

import msgspec
from nats.aio.msg import Msg

from common.base.errors import NightcrewError
from common.bus import checkpoint
from common.bus.connection import LOG, WAKE, Bus, BusDown
from common.bus.objects import pack, unpack
from common.domain.fold.replay import Listener, Replay
from common.domain.protocol.events import FORMAT, Event, LogEntry
from common.domain.state.state import State

CHECKPOINT_ENTRIES = 1000
# The share of its time that a follower of the log may spend on checkpoints.
CHECKPOINT_SHARE = 0.02
# How long a person waits to hear that a scheduler has taken an order.
ORDER_SECONDS = 2.0

_decoder = msgspec.json.Decoder(LogEntry)


class _Versioned(msgspec.Struct):
    format: int


class Log:
    """Reports and decisions have a subject each, so that only a decision can overtake one."""

    def __init__(self, bus: Bus, run: str) -> None:
        self.bus, self.run = bus, run
        self._reports = f"nightcrew.log.{run}.report"
        self._decisions = f"nightcrew.log.{run}.decision"
        self._entries = f"nightcrew.log.{run}.*"
        self._wake = f"nightcrew.wake.{run}"
        self._next_keep = 0.0

    async def report(self, *events: Event) -> int:
        return await self.append_report(LogEntry(FORMAT, time.time(), events))

    async def append_report(self, entry: LogEntry) -> int:
        return await self.bus.publish(self._reports, await pack(self.bus, self.run, entry))

    async def steer(self, *events: Event) -> int:
        """Report something that may need a scheduler where none is running."""
        sequence = await self.report(*events)
        await self.wake()
        return sequence

    async def wake(self) -> None:
        await self.bus.publish(self._wake, b"")

    async def order(self, *events: Event, checked: Sequence[Event], scheduled: bool) -> list[Event]:
        """Steer, and return those of the `checked` events that came too late to have an effect."""
        replay, missed = Replay(), list(checked)

        def listener(state: State, event: Event, at: float) -> None:
            if event in missed:
                missed.remove(event)

        await self.catch_up(replay)
        sequence, replay.listener = await self.steer(*events), listener
        # A scheduler may yet put a decision before it. A run that ends takes its own bus with it.
        with suppress(TimeoutError, BusDown):
            async with (
                asyncio.timeout(ORDER_SECONDS),
                aclosing(self.follow(replay.position)) as entries,
            ):
                async for arrival in entries:
                    replay.feed(*arrival)
                    if (replay.seen if scheduled else replay.position) >= sequence:
                        break
        replay.release()
        return missed if replay.position >= sequence else []

    async def decide(self, entry: LogEntry, after: int) -> int:
        """Append as the scheduler. Raises `Overtaken` if there is a newer one."""
        data = await pack(self.bus, self.run, entry)
        return await self.bus.append(LOG, self._decisions, data, after)

    async def end(self) -> int:
        sequences = [await self.bus.last_sequence(LOG, s) for s in (self._reports, self._decisions)]
        return max(sequences)

    async def length(self) -> int:
        return sum(((await self.bus.standing(LOG, self._entries)).subjects or {}).values())

    async def has(self, sequence: int, at: float) -> bool:
        """Whether the entry with this sequence is the one that was made at this time."""
        found = await self._entry_after(sequence - 1)
        return found is not None and (found[0], found[1].at) == (sequence, at)

    async def erase(self) -> None:
        await self.bus.purge(LOG, self._entries)

    async def last_entry(self) -> LogEntry | None:
        found = await self._entry_after(end - 1) if (end := await self.end()) else None
        return found and found[1]

    async def last_written(self) -> float:
        """When the last entry was made."""
        return entry.at if (entry := await self.last_entry()) else 0.0

    async def follow(
        self, after: int = 0, end: float = math.inf
    ) -> AsyncGenerator[tuple[int, LogEntry]]:
        """The entries past `after` as they come, up to the first that reaches `end`."""
        if after >= end:
            return
        async with aclosing(self.bus.read(LOG, self._entries, after)) as messages:
            async for sequence, payload in messages:
                yield sequence, self.decode(await unpack(self.bus, payload))
                if sequence >= end:
                    return

    async def catch_up(self, replay: Replay) -> None:
        end = await self.end()
        if not (replay.position or replay.listener):
            await self._skip_ahead(replay, end)
        async with aclosing(self.follow(replay.position, end)) as entries:
            async for sequence, entry in entries:
                replay.feed(sequence, entry)
        self._next_keep = 0.0
        self.keep(replay)

    def keep(self, replay: Replay) -> None:
        """Leave a checkpoint, if enough has happened to be worth one."""
        if (replay.unsaved or 0) >= CHECKPOINT_ENTRIES and time.monotonic() >= self._next_keep:
            began, replay.unsaved = time.monotonic(), 0
            checkpoint.save(self.run, replay)
            self._next_keep = began + (time.monotonic() - began) / CHECKPOINT_SHARE

    async def load(self, listener: Listener | None = None) -> State | None:
        """The run as it stands, with the reports that no scheduler has seen yet."""
        replay = Replay(listener)
        await self.catch_up(replay)
        replay.release()
        return replay.state

    async def wake_mark(self) -> int:
        return await self.bus.last_sequence(WAKE, self._wake)

    async def rest(self, mark: int) -> None:
        """Remove a wake mark. One that was set since then stays."""
        await self.bus.purge(WAKE, self._wake, up_to=mark)

    async def _entry_after(self, sequence: int) -> tuple[int, LogEntry] | None:
        message = await self.bus.next(LOG, self._entries, sequence)
        if not (message and message.seq and message.data):
            return None
        return message.seq, self.decode(await unpack(self.bus, message.data))

    async def _skip_ahead(self, replay: Replay, end: int) -> None:
        kept = checkpoint.load(self.run)
        if kept and kept.position <= end and await self.has(kept.position, kept.stamp):
            vars(replay).update(vars(kept))

    def decode(self, data: bytes) -> LogEntry:
        try:
            entry = _decoder.decode(data)
            version = entry.format
        except msgspec.ValidationError:
            version = msgspec.json.decode(data, type=_Versioned).format
            if version <= FORMAT:
                raise
        if version > FORMAT:
            raise NightcrewError(
                f"Run {self.run} is stored in format {version}, and this nightcrew reads up to "
                f"format {FORMAT}. Upgrade nightcrew. The run has not been touched."
            )
        return entry


async def runs(bus: Bus) -> list[str]:
    return [s.split(".")[2] for s in await bus.subjects(LOG, "nightcrew.log.*.report")]


async def lengths(bus: Bus) -> dict[str, int]:
    """The number of entries in each run's log."""
    found = Counter[str]()
    for subject, entries in ((await bus.standing(LOG, "nightcrew.log.*.*")).subjects or {}).items():
        found[subject.split(".")[2]] += entries
    return found


async def awake(bus: Bus) -> list[str]:
    return [s.split(".")[2] for s in await bus.subjects(WAKE, "nightcrew.wake.*")]


async def on_wake(bus: Bus, callback: Callable[[], None]) -> None:
    async def heard(_: Msg) -> None:
        callback()

    await bus.client.subscribe("nightcrew.wake.*", cb=heard)
