"""The model clients that all agents of a process share."""

import asyncio
import time

from common import models
from common.domain.mission.mission import ModelSpec, Role
from common.runtime.jobs import step_limiter
from common.runtime.telemetry import log_context
from common.runtime.telemetry.meters import Meters


class ModelPool:
    def __init__(self, meters: Meters) -> None:
        self.meters = meters
        self.permits = asyncio.Semaphore(step_limiter.PERMITS)
        self._models: dict[str, models.Model] = {}
        self._resting_until: dict[models.Model, float] = {}
        self._caps: dict[tuple[models.Model, Role], int] = {}
        self._loading = asyncio.Lock()

    async def get(self, spec: ModelSpec) -> models.Model:
        key = repr(spec)
        if key not in self._models:
            async with self._loading:
                if key not in self._models:
                    log_context.key_variables.update(filter(None, [models.key_variable(spec)]))
                    self._models[key] = await models.connect(spec)
        return self._models[key]

    def rest(self, model: models.Model, seconds: float) -> None:
        """Keep every agent away from a model that has pushed back."""
        until = time.monotonic() + max(seconds, self.rest_left(model))
        self._resting_until[model] = until

    def rest_left(self, model: models.Model) -> float:
        return max(0.0, self._resting_until.get(model, 0.0) - time.monotonic())

    def cap(self, model: models.Model, role: Role) -> int:
        return self._caps.get((model, role)) or model.limits.first_cap(role)

    def note_reply(self, model: models.Model, role: Role, tokens: int) -> None:
        """A finished reply that needed a raised cap spares the role's other jobs their cut-off."""
        if tokens > self.cap(model, role):
            self._caps[model, role] = 2 * tokens

    async def close(self) -> None:
        for model in self._models.values():
            await model.close()
