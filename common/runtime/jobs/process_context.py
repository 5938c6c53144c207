"""The parts of a role's process, put together. A handler gets its share in a `JobContext`."""

import socket

from common.bus.connection import Bus
from common.runtime.jobs.model_pool import ModelPool
from common.runtime.jobs.policy import Policy
from common.runtime.jobs.run_resources import ResourcesByRun
from common.runtime.telemetry.meters import Meters
from common.runtime.telemetry.metrics_cache import MetricsCache
from common.runtime.workspaces.sandboxes import Sandboxes


def holder_name(role: str, pid: int) -> str:
    return f"{role}-{socket.gethostname()}-{pid}"


class ProcessContext:
    def __init__(
        self,
        bus: Bus,
        holder: str,
        policy: Policy | None = None,
        meters: Meters | None = None,
        metrics_cache: MetricsCache | None = None,
    ) -> None:
        """A planner posts its runs' numbers to `metrics_cache`, if anything reads them there."""
        self.bus, self.holder, self.policy = bus, holder, policy or Policy()
        self.meters, self.metrics_cache = meters or Meters(), metrics_cache
        self.models, self.sandboxes = ModelPool(self.meters), Sandboxes(self.policy.least)
        self.runs = ResourcesByRun(bus, holder)

    async def close(self) -> None:
        await self.models.close()
        await self.runs.close()
