"""How many runs of a gate fit on this host at once, and the locks that keep to that number."""

import asyncio
import math
import time
from typing import IO

from common.base import files
from common.base.home import home
from common.domain.protocol.jobs import GateCapacity
from common.sandbox import host

MOST_COPIES = 64

_POLL_SECONDS = 0.02
# The share of a run that need not fit, since one busy thread measures as a little over one core.
_LEEWAY = 0.25


def copies(cores: float | None, memory_mb: int) -> int:
    """How many runs that each use this much the host has room for."""
    if cores is None:
        return 1
    by_cpu = host.cores() / cores + _LEEWAY if cores else math.inf
    by_memory = host.memory_mb() / memory_mb if memory_mb else math.inf
    return max(1, int(min(by_cpu, by_memory, MOST_COPIES)))


async def take_room(run: str, room: GateCapacity, patience: float | None) -> IO[bytes] | None:
    """One of as many locks as `room` allows, or None if none comes free within `patience` seconds.

    All processes with this home share them. Closing the file frees it, as does the process's end.
    """
    folder = home() / "caches" / run / "room"
    folder.mkdir(parents=True, exist_ok=True)
    began, most = time.monotonic(), room.copies or copies(room.cores, room.memory_mb)
    while True:
        for number in range(most):
            if held := files.try_lock(folder / str(number)):
                return held
        if patience is not None and time.monotonic() - began >= patience:
            return None
        await asyncio.sleep(_POLL_SECONDS)
