"""Lets a process's agents take their steps a few at a time, in the order of their replies.

Without it, agents whose replies come together go through each stage of a step together. All then
finish at the end of the burst, ask their models at once, and leave the cores idle until the next.
"""

import asyncio
import os

PERMITS = 6 * (os.cpu_count() or 1)
# A step that takes longer is waiting for its command, and no longer competing for the process.
HOLD_SECONDS = 0.3


class StepPermit:
    """One agent's."""

    def __init__(self, places: asyncio.Semaphore) -> None:
        self._places = places
        self._expiry: asyncio.TimerHandle | None = None

    async def enter(self) -> None:
        await self._places.acquire()
        self._expiry = asyncio.get_running_loop().call_later(HOLD_SECONDS, self.leave)

    def leave(self) -> None:
        if expiry := self._expiry:
            self._expiry = None
            expiry.cancel()
            self._places.release()
