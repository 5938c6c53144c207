"""What a process keeps for each run between jobs. All of it can be rebuilt from the bus."""

import logging
import time
from dataclasses import dataclass, field

from common.base.text import megabytes
from common.base.threads import blocking
from common.bus.connection import Bus
from common.bus.log import Log
from common.domain.mission.run_spec import RunSpec
from common.domain.protocol.events import Downloading
from common.runtime.transfer.bundles import Bundles
from common.runtime.workspaces.pool import WorkspacePool
from common.runtime.workspaces.worktree_root import WorktreeRoot, new_name

log = logging.getLogger("common.premises")

# A run that goes on, but has sent no job here for this long, gives up its worktrees.
IDLE_SECONDS = 600.0


@dataclass(slots=True)
class RunResources:
    bundles: Bundles
    pool: WorkspacePool
    run_spec: RunSpec | None = None
    version: int = 0
    jobs: int = 0
    # The log's sequence for this process's last report on the run.
    reported: int = 0
    last_used: float = field(default_factory=time.monotonic)


class ResourcesByRun:
    def __init__(self, bus: Bus, holder: str) -> None:
        self._bus, self._holder, self._root = bus, holder, WorktreeRoot(holder)
        self._runs: dict[str, RunResources] = {}

    def of(self, run: str) -> RunResources:
        if run not in self._runs:

            async def report(done: int, size: int) -> None:
                log.info("downloading for %s: %s", run, megabytes(done, size))
                if self._runs[run].jobs:
                    await Log(self._bus, run).report(Downloading(self._holder, done, size))

            bundles = Bundles(self._bus, run, report)
            folder = self._root.folder / new_name()
            self._runs[run] = RunResources(bundles, WorkspacePool(bundles.cache, folder))
        return self._runs[run]

    async def tidy(self) -> None:
        """Give back the disk and the processes of runs that have ended or stopped."""
        for run, resources in list(self._runs.items()):
            resources.bundles.cache.touch()
            if resources.jobs:
                continue
            idle = time.monotonic() - resources.last_used > IDLE_SECONDS
            if (idle or not await Log(self._bus, run).wake_mark()) and not resources.jobs:
                del self._runs[run]
                resources.bundles.cache.close()
                await blocking(resources.pool.close)

    def forget_logs(self) -> None:
        """After a reconnection, when a run's log may be shorter, or that of a new run."""
        for resources in self._runs.values():
            resources.version = resources.reported = 0

    async def close(self) -> None:
        for resources in self._runs.values():
            resources.bundles.cache.close()
            await blocking(resources.pool.close)
        await blocking(self._root.close)
