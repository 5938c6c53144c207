"""Gets one reply from a model: reserved before it is asked for, and stored before it is used."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from dataclasses import dataclass

from common.base import background
from common.base.errors import NightcrewError
from common.bus.connection import Overtaken
from common.domain.mission.mission import Role
from common.domain.protocol.conversation import Request
from common.domain.protocol.events import Call, CallSettled
from common.domain.protocol.steps import Replied
from common.models import Model
from common.models.failure import ModelFailure
from common.runtime.jobs.job_context import JobContext

log = logging.getLogger(__name__)
# Outside a role's process, as in `rejudge`, failures are reported by other means.
log.addHandler(logging.NullHandler())

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
# How long a model whose key was refused is passed over, in favour of its fallback.
BAD_KEY_PAUSE = 3600.0
# How long a holder that is leaving waits to hear of a reservation that it will not use.
UNSENT_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class ModelChoice:
    """Which model does a role's thinking."""

    role: Role
    model: str
    fallback: str | None = None


class Caller:
    def __init__(self, job_context: JobContext, role: Role, models: list[Model]) -> None:
        self._job_context, self._role, self._models = job_context, role, models
        self._pool = job_context.models

    @classmethod
    async def choose(cls, job_context: JobContext, choice: ModelChoice) -> "Caller":
        specs = (
            job_context.run_spec.mission.model(m) for m in (choice.model, choice.fallback) if m
        )
        return cls(job_context, choice.role, [await job_context.models.get(s) for s in specs])

    @property
    def room(self) -> int:
        """The input tokens that fit, whichever of the models answers."""
        return min(model.window - model.max_output for model in self._models)

    def size(self, request: Request) -> int:
        """At least as many tokens as the request has."""
        return min(model.input_bound(request) for model in self._models)

    async def consult(self, request: Request) -> Replied:
        """Outages and rate limits are waited out here. The scheduler decides when to give up.

        Raises `ModelFailure` if the request itself is at fault, and `NightcrewError` for a key.
        """
        pause, usable = FIRST_PAUSE, list(self._models)
        while True:
            model = min(usable, key=self._pool.rest_left)
            if wait := self._pool.rest_left(model):
                await asyncio.sleep(min(wait, LONGEST_PAUSE))
                # In a long wait it still asks now and then, to hear if the run has stopped.
                if wait < LONGEST_PAUSE:
                    continue
            try:
                if replied := await self._call(model, request, pause):
                    return replied
            except ModelFailure as failure:
                if failure.kind in ("bad_request", "context"):
                    raise
                if failure.kind == "auth":
                    if model is self._models[-1]:
                        raise NightcrewError(str(failure)) from failure
                    usable.remove(model)
                    self._pool.rest(model, BAD_KEY_PAUSE)
                pause = min(pause * 2, LONGEST_PAUSE)

    async def _call(self, model: Model, request: Request, pause: float) -> Replied | None:
        """None if the model pushed back while this call waited for its turn."""
        job_context, cost = self._job_context, model.worst_case(request)
        job, name = job_context.job.id, model.spec.name
        call = Call(job_context.new_key(), job, self._role, name, cost.tokens, cost.usd)
        await self._reserve(call)
        if self._pool.rest_left(model):
            reason = f"it was held back, since {name} needs a pause"
            await job_context.report(CallSettled(call.id, "refused", reason=reason))
            return None
        exchange = asyncio.ensure_future(self._exchange(model, request, call, pause))
        try:
            return await asyncio.shield(exchange)
        except asyncio.CancelledError:
            # The reply is paid for either way, so a process that is leaving waits for it.
            await asyncio.wait([exchange], timeout=job_context.grace)
            await background.stop(exchange)
            raise

    async def _reserve(self, call: Call) -> None:
        job_context = self._job_context
        asking = asyncio.ensure_future(job_context.reserve(call))
        try:
            await asyncio.shield(asking)
        except asyncio.CancelledError:
            # Granted and never settled, the call would be charged as one whose reply was lost.
            unsent = CallSettled(call.id, "refused", reason="its holder left before making it")
            with suppress(TimeoutError, NightcrewError):
                async with asyncio.timeout(2 * UNSENT_SECONDS):
                    await asyncio.wait([asking], timeout=min(job_context.grace, UNSENT_SECONDS))
                    await job_context.report(unsent)
            raise
        finally:
            await background.stop(asking)

    async def _exchange(self, model: Model, request: Request, call: Call, pause: float) -> Replied:
        meter = self._pool.meters.model(self._role, model.spec.name)
        began = time.monotonic()
        try:
            reply = await model.call(request)
        except ModelFailure as failure:
            meter.errors[failure.kind] += 1
            log.warning("a call to %s failed (%s): %s", model.spec.name, failure.kind, failure)
            # Before the report, which lets the next call in line go.
            if failure.kind in ("rate_limit", "outage"):
                asked, guess = failure.retry_after, pause * random.uniform(1, 1.5)
                self._pool.rest(model, guess if asked is None else max(asked, pause / 4))
            await self._job_context.report(_settled(call, failure))
            raise
        meter.answered.add(time.monotonic() - began)
        meter.cache_hits += reply.usage.cache_read > 0
        settled = CallSettled(call.id, "answered", reply.usage, model.usd(reply.usage))
        replied = Replied(reply, model.spec.name, settled)
        try:
            await self._job_context.transcript.append(replied)
        except Overtaken:
            # This holder was replaced meanwhile, but only it knows what the call really cost.
            await self._job_context.report(settled)
            raise
        await self._job_context.report(settled)
        return replied


def _settled(call: Call, failure: ModelFailure) -> CallSettled:
    if failure.maybe_billed:
        return CallSettled(call.id, "lost", reason=str(failure))
    if failure.kind in ("rate_limit", "outage"):
        return CallSettled(call.id, failure.kind, reason=str(failure))
    return CallSettled(call.id, "refused", reason=str(failure))
