"""Keeps one run folded, for as long as somebody is looking at it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import aclosing, asynccontextmanager
from typing import Any

from common.bus.log import Log
from common.domain.fold.replay import Replay
from common.domain.protocol.events import LogEntry
from nightcrew.runs.lookup import OpenRun
from nightcrew.server.dashboard.log_sources import LogSource
from nightcrew.server.dashboard.timeline import Timeline
from nightcrew.server.dashboard.watcher import IDLE_SECONDS, TICK_SECONDS, Watcher, stop_reading

# A scheduler takes reports up at once. After this long there is evidently none.
UNSCHEDULED_SECONDS = 2.0
ENTRIES_BETWEEN_LOOKS = 200


class _Diverged(Exception):
    """What has been folded is not how the log begins."""


class RunWatcher(Watcher):
    subject = "This run's log"

    def __init__(
        self, place: LogSource, turns: asyncio.Semaphore, idle_seconds: float = IDLE_SECONDS
    ) -> None:
        super().__init__(place, turns, idle_seconds)
        # The key of its campaign, if it has one.
        self.campaign: str | None = None
        self.attended = False
        self._following: tuple[Hashable, OpenRun] | None = None

    def _start_over(self) -> None:
        self.history = Timeline()
        self.replay = Replay(self.history.hear)
        self.ready = False
        # For what other modules have read from the store, which is only true of this log.
        self.kept: dict[Hashable, Any] = {}
        self._mark: Hashable = None

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[OpenRun]:
        """For one read, or one order. Nothing may wait for a browser inside."""
        if self._following and self._following[0] == self.place.live():
            yield self._following[1]
        else:
            async with self.place.open() as opened:
                yield opened

    async def _look(self) -> None:
        try:
            if live := self.place.live():
                await self._follow(live)
            elif not self.place.claimed() and self.place.mark() != self._mark:
                async with self._turns:
                    if not self.place.claimed():
                        await self._read_once()
        except _Diverged:
            self._start_over()

    async def _read_once(self) -> None:
        async with self.place.open() as opened:
            if opened.attended or not await self._catch_up(opened.log, self.place.claimed):
                return
            self._mark = self.place.mark()
        opened.log.keep(self.replay)
        self.replay.release()
        self.attended, self.ready, self.trouble = False, True, None

    async def _follow(self, live: Hashable) -> None:
        """Until the run's server goes, which its client would take seconds to believe."""
        self._mark, feeding = None, asyncio.create_task(self._feed_on(live))
        try:
            written, since = self.replay.written, time.monotonic()
            while self._wanted() and self.place.live() == live:
                if feeding.done():
                    return feeding.result()
                if written != self.replay.written or not (self._following and self.replay.holding):
                    written, since = self.replay.written, time.monotonic()
                elif time.monotonic() - since > UNSCHEDULED_SECONDS:
                    self.replay.release()
                await asyncio.sleep(TICK_SECONDS)
        finally:
            self._following = None
            await stop_reading(feeding)

    async def _catch_up(self, source: Log, give_way: Callable[[], bool]) -> bool:
        """False if it gave way first. The next call goes on from there."""
        end, known = await source.end(), self.replay.position
        if end < known:
            raise _Diverged
        if not end:
            return True
        async with aclosing(source.follow(max(known - 1, 0))) as entries:
            if known:
                sequence, entry = await anext(entries)
                if (sequence, entry.at) != (known, self.replay.stamp):
                    raise _Diverged
            fed = 0
            while self.replay.position < end:
                self._feed(*await anext(entries))
                fed += 1
                if fed % ENTRIES_BETWEEN_LOOKS == 0:
                    await asyncio.sleep(0)
                    if give_way():
                        return False
        return True

    async def _feed_on(self, live: Hashable) -> None:
        async with self.place.attach() as opened:
            await self._catch_up(opened.log, lambda: False)
            # An order loads the run anew, and is quick only from a checkpoint.
            opened.log.keep(self.replay)
            self.attended, self.ready, self.trouble = True, True, None
            self._following = live, opened
            async with aclosing(opened.log.follow(self.replay.position)) as entries:
                async for sequence, entry in entries:
                    self._feed(sequence, entry)

    def _feed(self, sequence: int, entry: LogEntry) -> None:
        # Reports were shown early, and here is a decision that was made without them.
        if entry.seen is not None and entry.seen < self.replay.seen:
            raise _Diverged
        self.replay.feed(sequence, entry)
