"""What a role's process keeps between jobs. All of it can be rebuilt from the bus."""

import asyncio
import logging
import socket
import time
from dataclasses import dataclass, field
from pathlib import Path

from common import models, sandbox
from common.base import files
from common.base.home import home
from common.base.text import megabytes
from common.base.threads import blocking
from common.bus import access
from common.bus.connection import Bus
from common.bus.log import Log
from common.domain.mission.mission import ModelSpec, SandboxSpec
from common.domain.mission.run_spec import RunSpec
from common.domain.protocol.events import Downloading
from common.runtime.jobs import step_limiter
from common.runtime.jobs.policy import Policy
from common.runtime.telemetry import log_context
from common.runtime.telemetry.meters import Meters
from common.runtime.telemetry.metrics_cache import MetricsCache
from common.runtime.transfer.bundles import Bundles
from common.runtime.workspaces.pool import WorkspacePool

log = logging.getLogger("common.premises")

# A run that goes on, but has sent no job here for this long, gives up its worktrees.
IDLE_SECONDS = 600.0


@dataclass(slots=True)
class RunResources:
    """One run's corner of this process."""

    bundles: Bundles
    pool: WorkspacePool
    run_spec: RunSpec | None = None
    version: int = 0
    jobs: int = 0
    # The log's sequence for this process's last report on the run.
    reported: int = 0
    last_used: float = field(default_factory=time.monotonic)


def holder_name(role: str, pid: int) -> str:
    return f"{role}-{socket.gethostname()}-{pid}"


def worktrees_folder() -> Path:
    folder = home() / "worktrees"
    folder.mkdir(exist_ok=True)
    return folder


def sweep() -> None:
    """Remove the worktrees of processes that have died. A living one holds its lock."""
    for mark in worktrees_folder().glob("*.lock"):
        if held := files.lock(mark, wait=False):
            with held:
                files.remove(mark.with_suffix(""))
                mark.unlink(missing_ok=True)


class WorktreeRoot:
    """A folder for one process's worktrees, which `sweep` removes if the process cannot."""

    def __init__(self, owner: str) -> None:
        self.folder = worktrees_folder() / owner
        self._mark = self.folder.with_name(f"{owner}.lock")
        # The lock is taken under another name, so that a sweep never finds it free.
        draft = self.folder.with_name(f"{owner}.new")
        self._held = files.lock(draft, wait=True)
        draft.replace(self._mark)
        files.remove(self.folder)

    def close(self) -> None:
        files.remove(self.folder)
        self._mark.unlink(missing_ok=True)
        assert self._held
        self._held.close()


class ProcessContext:
    def __init__(
        self,
        bus: Bus,
        holder: str,
        policy: Policy | None = None,
        meters: Meters | None = None,
        metrics_cache: MetricsCache | None = None,
    ) -> None:
        """A planner posts its runs' numbers to `metrics_cache`, if something will read them there."""
        self.bus, self.holder, self.policy = bus, holder, policy or Policy()
        self.meters, self.metrics_cache = meters or Meters(), metrics_cache
        # Until when each model that pushed back is left alone, by `time.monotonic`.
        self.resting: dict[str, float] = {}
        self.step_limiter = asyncio.Semaphore(step_limiter.PERMITS)
        self._root = WorktreeRoot(holder)
        self._runs: dict[str, RunResources] = {}
        self._sandboxes: dict[tuple[SandboxSpec, bool], sandbox.Sandbox] = {}
        self._models: dict[str, models.Model] = {}
        self._loading = asyncio.Lock()

    def resources(self, run: str) -> RunResources:
        if run not in self._runs:

            async def report(done: int, size: int) -> None:
                log.info("downloading for %s: %s", run, megabytes(done, size))
                if self._runs[run].jobs:
                    await Log(self.bus, run).report(Downloading(self.holder, done, size))

            bundles = Bundles(self.bus, run, report)
            folder = self._root.folder / f"{run}-{time.monotonic_ns():x}"
            self._runs[run] = RunResources(bundles, WorkspacePool(bundles.cache, folder))
        return self._runs[run]

    async def sandbox(self, run_spec: RunSpec) -> sandbox.Sandbox:
        spec, by_models = key = run_spec.mission.sandbox, bool(run_spec.mission.model_labels())
        if key not in self._sandboxes:
            async with self._loading:
                if key not in self._sandboxes:
                    chosen = await blocking(
                        sandbox.choose,
                        spec,
                        log.warning,
                        models=by_models,
                        least=self.policy.least,
                        secrets=access.secret_files(),
                    )
                    self._sandboxes[key] = chosen
        return self._sandboxes[key]

    async def model(self, spec: ModelSpec) -> models.Model:
        key = repr(spec)
        if key not in self._models:
            async with self._loading:
                if key not in self._models:
                    log_context.key_variables.update(filter(None, [models.key_variable(spec)]))
                    self._models[key] = await models.connect(spec)
        return self._models[key]

    async def tidy(self) -> None:
        """Give back the disk and the processes of runs that have ended or stopped."""
        for run, resources in list(self._runs.items()):
            resources.bundles.cache.touch()
            if resources.jobs:
                continue
            idle = time.monotonic() - resources.last_used > IDLE_SECONDS
            if (idle or not await Log(self.bus, run).wake_mark()) and not resources.jobs:
                del self._runs[run]
                resources.bundles.cache.close()
                await blocking(resources.pool.close)

    def forget_logs(self) -> None:
        """After a reconnection, when a run's log may be shorter, or that of a new run."""
        for resources in self._runs.values():
            resources.version = resources.reported = 0

    async def close(self) -> None:
        for model in self._models.values():
            await model.close()
        for resources in self._runs.values():
            resources.bundles.cache.close()
            await blocking(resources.pool.close)
        await blocking(self._root.close)
