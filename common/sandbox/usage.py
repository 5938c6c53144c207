"""What a command has used of its host, as far as the looks at it tell."""

import math
import sys
import time
from collections.abc import Iterable
from typing import NamedTuple

from common.sandbox import process_stats
from common.sandbox.host import Load

_BUSY_SHARE = 0.9
# A command that uses less than this mostly waits, and busy CPUs do not slow it.
_LEAST_CORES = 0.05


class ResourceUsage(NamedTuple):
    """`Outcome` explains the fields."""

    cores: float | None = None
    memory_mb: int = 0
    crowded: bool = False


class Gauge:
    """Reads nothing until the first look, so that a short command pays nothing."""

    def __init__(self) -> None:
        self.usage = ResourceUsage()
        self._began, self._cpu_seconds = time.monotonic(), 0.0
        self._first: Load | None = None

    def look(self, pids: Iterable[int], memory: int) -> None:
        """Parents come before children, or one that is reaped meanwhile would count twice."""
        if sys.platform != "linux":
            return
        self._cpu_seconds = max(self._cpu_seconds, sum(map(process_stats.cpu_seconds, pids)))
        load = Load.now()
        self._first = self._first or load
        cores = self._cpu_seconds / (load.at - self._began)
        self.usage = ResourceUsage(
            cores,
            max(self.usage.memory_mb, math.ceil(memory / 2**20)),
            cores >= _LEAST_CORES and load.busy_since(self._first) >= _BUSY_SHARE,
        )
