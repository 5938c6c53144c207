"""Holds a running command to its limits on memory and processes.

The kernel's own limits do not serve. Runtimes reserve far more address space than they use,
RLIMIT_NPROC ignores root, and few users may make a cgroup. So the tree is watched.
"""

import asyncio
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from msgspec import Struct

from common.domain.mission.mission import SandboxSpec
from common.sandbox import host, process_stats
from common.sandbox.tmpfs import Stored
from common.sandbox.usage import Gauge

_PAUSE = 0.2
# A large tree is slow to count. It is then counted less often, to leave it most of the core.
_PAUSE_PER_LOOK = 10
_LONGEST_PAUSE = 1.0


class Limits(Struct, frozen=True):
    memory_mb: int
    processes: int

    @classmethod
    def of(cls, spec: SandboxSpec) -> Self:
        return cls(spec.memory_mb or host.memory_mb(), spec.processes)

    def describe(self) -> str:
        if sys.platform != "linux":
            return "Memory, disk space and the number of processes are not limited."
        return (
            f"A command is killed above {self.memory_mb:,} MB of memory (sandbox.memory_mb) or "
            f"{self.processes:,} processes and threads (sandbox.processes). It can exceed them "
            f"between two looks, {_PAUSE:g} to {_LONGEST_PAUSE:g} s apart. "
            "Disk space is not limited."
        )


class LimitWatcher:
    """One command's. `shared` names the machine's memory-backed folders that it can write to."""

    def __init__(self, limits: Limits, shared: Iterable[str]) -> None:
        self._limits, self._stored = limits, Stored(shared)
        self.gauge = Gauge()

    async def excess(self, supervisor: int) -> str:
        """Wait until the tree is over a limit, and say which."""
        await asyncio.sleep(_PAUSE)
        # A thread of its own: a look must neither hold up heartbeats nor queue behind git.
        thread = ThreadPoolExecutor(1, "watch")
        try:
            while True:
                began = time.monotonic()
                if excess := await asyncio.wrap_future(thread.submit(self._look, supervisor)):
                    return excess
                earned = (time.monotonic() - began) * _PAUSE_PER_LOOK
                await asyncio.sleep(min(max(_PAUSE, earned), _LONGEST_PAUSE))
        finally:
            thread.shutdown(wait=False)

    def _look(self, supervisor: int) -> str | None:
        limits, tree, threads = self._limits, [], 0
        for member in process_stats.descendants(supervisor):
            tree.append(member)
            threads += member.threads
            if threads > limits.processes:
                return (
                    f"it had more than {limits.processes:,} processes and threads. "
                    "If it needs them, raise sandbox.processes."
                )
        pids = [member.pid for member in tree]
        stored = self._stored.by(supervisor, pids)
        memory, most = _memory(tree, stored), limits.memory_mb << 20
        self.gauge.look([supervisor, *pids], memory)
        # The quick sum never falls short, so the slow one is needed only to confirm it.
        if memory > most and _memory([*map(process_stats.fair_share, tree)], stored) > most:
            return (
                f"it used more than {limits.memory_mb:,} MB of memory, counting files in "
                "memory-backed folders. If it needs that, raise sandbox.memory_mb."
            )
        return None


def _memory(tree: Sequence[process_stats.Member], stored: int) -> int:
    # Mapped shared memory is mostly those same files, and must not count twice.
    return sum(m.private for m in tree) + max(stored, sum(m.mapped for m in tree))
