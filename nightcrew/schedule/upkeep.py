"""What `serve` clears away once an hour."""

import asyncio
import time
from contextlib import suppress

from common.bus.connection import Bus
from common.errors import NightcrewError
from common.home import home
from nightcrew.housekeeping import ROUND_SECONDS, expire
from nightcrew.views import screen


async def keep_up(bus: Bus | None, keep: float) -> None:
    """Never returns."""
    while True:
        try:
            await expire(bus)
        except (NightcrewError, OSError) as error:
            screen.say(f"Warning: old runs did not expire: {error}")
        for log in (home() / "schedules/logs").glob("*.log"):
            with suppress(OSError):
                if log.stat().st_mtime < time.time() - max(keep, ROUND_SECONDS):
                    log.unlink()
        await asyncio.sleep(ROUND_SECONDS)
