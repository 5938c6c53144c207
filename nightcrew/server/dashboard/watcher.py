"""Reads a log again and again, for as long as somebody is looking at it."""

import asyncio
import logging
import time

from common.base.errors import NightcrewError
from nightcrew.server.dashboard.log_sources import LogSource

log = logging.getLogger("nightcrew.dashboard.watch")

TICK_SECONDS = 0.25
RETRY_SECONDS = 2.0
IDLE_SECONDS = 600.0


class Watcher:
    """A subclass says how to read, and what it keeps."""

    # What it reads, to begin a sentence.
    subject: str

    def __init__(
        self, place: LogSource, turns: asyncio.Semaphore, idle_seconds: float = IDLE_SECONDS
    ) -> None:
        """`turns` limits how many logs are read from the top at once."""
        self.place, self._turns, self._idle_seconds = place, turns, idle_seconds
        self.trouble: str | None = None
        # Held from reading a state until the order that rests on it is in the log.
        self.steering = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self._asked = 0.0
        self._start_over()

    def _start_over(self) -> None:
        raise NotImplementedError

    async def _look(self) -> None:
        raise NotImplementedError

    def want(self) -> None:
        self._asked = time.monotonic()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_up())

    def _wanted(self) -> bool:
        return time.monotonic() - self._asked < self._idle_seconds

    async def _keep_up(self) -> None:
        while self._wanted():
            pause = TICK_SECONDS
            try:
                await self._look()
            except (NightcrewError, OSError) as error:
                # Trying a store means holding it, so one that cannot be read is seldom tried.
                self.trouble = str(error)
                pause = RETRY_SECONDS if self.place.claimed() else 5 * RETRY_SECONDS
            except Exception as error:  # One damaged log must not take the other runs down.
                log.warning("cannot read %s: %r", self.place.name, error)
                self._start_over()
                self.trouble, pause = f"{self.subject} cannot be read: {error!r}", IDLE_SECONDS
            await self._rest(pause)
        self._start_over()

    async def _rest(self, seconds: float) -> None:
        """A run that starts or stops cuts this short."""
        live = self.place.live()
        for _ in range(round(seconds / TICK_SECONDS)):
            await asyncio.sleep(TICK_SECONDS)
            if self.place.live() != live:
                break


async def stop_reading(task: "asyncio.Task[None]") -> None:
    # The client can swallow a cancellation that comes together with a message.
    while task.cancel():
        await asyncio.wait([task], timeout=TICK_SECONDS)
    await asyncio.gather(task, return_exceptions=True)
