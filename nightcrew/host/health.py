"""Whether a role's process can take jobs, and whether it is worth keeping."""

import asyncio
import time
from contextlib import suppress

from common.bus.connection import Bus, BusDown

# Restarting a process does not bring its bus back, so only a long outage counts against it.
LONGEST_OUTAGE_SECONDS = 300.0
JETSTREAM_SECONDS = 2.0
WATCH_SECONDS = 1.0


class Health:
    def __init__(self) -> None:
        self.bus: Bus | None = None
        self._draining = False
        self._connected_at = time.monotonic()

    async def watch(self) -> None:
        """Cancelled when the process begins to leave. Raises if the connection ends for good."""
        try:
            while not (self.bus and self.bus.client.is_closed):
                if self.bus and self.bus.client.is_connected:
                    self._connected_at = time.monotonic()
                await asyncio.sleep(WATCH_SECONDS)
            raise BusDown(
                f"The bus at {self.bus.address} closed the connection "
                f"({self.bus.client.last_error}). Check the server's log and the credentials."
            )
        finally:
            self._draining = True

    async def why_unready(self) -> str | None:
        if self._draining:
            return "draining"
        if not (self.bus and self.bus.client.is_connected):
            return "not connected to the bus"
        with suppress(TimeoutError):
            async with asyncio.timeout(JETSTREAM_SECONDS):
                if await self.bus.works():
                    return None
        return "JetStream does not answer"

    async def why_unhealthy(self) -> str | None:
        if self._draining:
            return None
        if self.bus and self.bus.client.is_closed:
            return "the connection to the bus is closed"
        if time.monotonic() - self._connected_at > LONGEST_OUTAGE_SECONDS:
            return "the bus has been out of reach for minutes"
        return None
