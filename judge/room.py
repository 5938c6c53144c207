"""How many runs of a gate fit on this host at once, and the locks that keep to that number."""

import asyncio
import math
import time
from typing import IO

from common import files
from common.home import home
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


async def take_room(run: str, copies: int, patience: float | None) -> IO[bytes] | None:
    """One of the run's `copies` locks, or None if none comes free within `patience` seconds.

    All processes with this home share them. Closing the file frees it, as does the process's end.
    """
    folder = home() / "caches" / run / "room"
    folder.mkdir(parents=True, exist_ok=True)
    began = time.monotonic()
    while True:
        for number in range(copies):
            if held := files.lock(folder / str(number), wait=False):
                return held
        if patience is not None and time.monotonic() - began >= patience:
            return None
        await asyncio.sleep(_POLL_SECONDS)
