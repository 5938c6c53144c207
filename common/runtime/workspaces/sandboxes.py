"""The sandboxes of a process. Each kind is tried out once, however many jobs want it."""

import asyncio
import logging

from common import sandbox
from common.base.threads import blocking
from common.bus import access
from common.domain.mission.mission import Least, SandboxSpec
from common.domain.mission.run_spec import RunSpec

log = logging.getLogger("common.premises")


class Sandboxes:
    def __init__(self, least: Least) -> None:
        self._least, self._loading = least, asyncio.Lock()
        self._sandboxes: dict[tuple[SandboxSpec, bool, bool], sandbox.Sandbox] = {}

    async def of(self, run_spec: RunSpec) -> sandbox.Sandbox:
        mission = run_spec.mission
        key = mission.sandbox, bool(mission.model_labels()), mission.uses_gateway
        spec, by_models, services = key
        if key not in self._sandboxes:
            async with self._loading:
                if key not in self._sandboxes:
                    chosen = await blocking(
                        sandbox.choose,
                        spec,
                        log.warning,
                        models=by_models,
                        services=services,
                        least=self._least,
                        secrets=access.secret_files(),
                    )
                    self._sandboxes[key] = chosen
        return self._sandboxes[key]
