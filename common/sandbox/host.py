"""The CPUs and memory that this machine, or this container, has for commands."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from common.sandbox.process_stats import read

# In a container these are the container's own limits.
CGROUP = Path("/sys/fs/cgroup")
CPU_TIMES = Path("/proc/stat")


def memory_mb() -> int:
    """Three quarters of the memory, since past a container's limit all of it is killed."""
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        available = min(available, int((CGROUP / "memory.max").read_text()))
    return (available >> 20) * 3 // 4


def cores() -> float:
    allowed = len(_allowed_cpus())
    return min(allowed, _quota() or allowed)


class Load(NamedTuple):
    """Counters that only grow. Two readings tell how busy the CPUs were between them."""

    at: float
    idle_ticks: int
    all_ticks: int
    container_seconds: float

    @classmethod
    def now(cls) -> Self:
        ours, idle, total = {b"cpu%d" % number for number in _allowed_cpus()}, 0, 0
        for name, *fields in map(bytes.split, read(str(CPU_TIMES)).splitlines()):
            if name in ours:
                # Later fields count guests, whose time is in the first two already.
                ticks = [int(field) for field in fields[:8]]
                idle, total = idle + ticks[3] + ticks[4], total + sum(ticks)
        used = read(f"{CGROUP}/cpu.stat").partition(b"usage_usec")[2].split()
        return cls(time.monotonic(), idle, total, int(used[0]) / 1e6 if used else 0.0)

    def busy_since(self, earlier: Self) -> float:
        """The share that was used of the CPUs, or of the container's quota if that is more."""
        at, idle, ticks, used = (new - old for new, old in zip(self, earlier, strict=True))
        quota = _quota()
        return max(1 - idle / ticks if ticks else 0.0, used / at / quota if quota and at else 0.0)


def _allowed_cpus() -> set[int]:
    if sys.platform == "linux":
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def _quota() -> float | None:
    """In cores."""
    match read(f"{CGROUP}/cpu.max").split():
        case [allowed, period] if allowed.isdigit():
            return int(allowed) / int(period)
        case _:
            return None
