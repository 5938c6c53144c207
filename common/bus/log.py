"""A run's log, and the marks that say which runs want a scheduler."""

import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

import msgspec
from nats.aio.msg import Msg

from common import checkpoint
from common.bus.connection import LOG, WAKE, Bus
from common.bus.objects import pack, unpack
from common.errors import NightcrewError
from common.events import FORMAT, Entry, Event
from common.run.replay import Listener, Replay
from common.run.state import State

CHECKPOINT_ENTRIES = 1000
# The share of its time that a follower of the log may spend on checkpoints.
CHECKPOINT_SHARE = 0.02

_decoder = msgspec.json.Decoder(Entry)


class _Versioned(msgspec.Struct):
    format: int


class Log:
    """Reports and decisions have a subject each, so that only a decision can overtake one."""

    def __init__(self, bus: Bus, run: str) -> None:
        self.bus, self.run = bus, run
        self._reports = f"nightcrew.log.{run}.report"
        self._decisions = f"nightcrew.log.{run}.decision"
        self._wake = f"nightcrew.wake.{run}"
        self._next_keep = 0.0

    async def report(self, *events: Event) -> int:
        entry = Entry(FORMAT, time.time(), events)
        return await self.bus.publish(self._reports, await pack(self.bus, self.run, entry))

    async def steer(self, *events: Event) -> int:
        """Report something that may need a scheduler where none is running."""
        sequence = await self.report(*events)
        await self.bus.publish(self._wake, b"")
        return sequence

    async def decide(self, entry: Entry, after: int) -> int:
        """Append as the scheduler. Raises `Overtaken` if there is a newer one."""
        data = await pack(self.bus, self.run, entry)
        return await self.bus.append(LOG, self._decisions, data, after)

    async def end(self) -> int:
        sequences = [await self.bus.last_sequence(LOG, s) for s in (self._reports, self._decisions)]
        return max(sequences)

    async def last_written(self) -> float:
        """When the last entry was made."""
        if not (end := await self.end()):
            return 0.0
        async with aclosing(self.follow(end - 1)) as entries:
            return (await anext(entries))[1].at

    async def follow(self, after: int = 0) -> AsyncGenerator[tuple[int, Entry]]:
        subject = f"nightcrew.log.{self.run}.*"
        async with aclosing(self.bus.read(LOG, subject, after)) as messages:
            async for sequence, payload in messages:
                yield sequence, self._decode(await unpack(self.bus, payload))

    async def catch_up(self, replay: Replay) -> None:
        end = await self.end()
        if not (replay.position or replay.listener):
            await self._skip_ahead(replay, end)
        if replay.position < end:
            async with aclosing(self.follow(replay.position)) as entries:
                async for sequence, entry in entries:
                    replay.feed(sequence, entry)
                    if sequence >= end:
                        break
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
        await self.bus.insist(
            lambda: self.bus.js.purge_stream(WAKE, seq=mark + 1, subject=self._wake)
        )

    async def _skip_ahead(self, replay: Replay, end: int) -> None:
        kept = checkpoint.load(self.run)
        if kept and kept.position <= end:
            async with aclosing(self.follow(kept.position - 1)) as entries:
                sequence, entry = await anext(entries)
            if (sequence, entry.at) == (kept.position, kept.stamp):
                vars(replay).update(vars(kept))

    def _decode(self, data: bytes) -> Entry:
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


async def awake(bus: Bus) -> list[str]:
    return [s.split(".")[2] for s in await bus.subjects(WAKE, "nightcrew.wake.*")]


async def on_wake(bus: Bus, callback: Callable[[], None]) -> None:
    async def heard(_: Msg) -> None:
        callback()

    await bus.client.subscribe("nightcrew.wake.*", cb=heard)
