"""Gets one reply from a model: reserved before it is asked for, and stored before it is used."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from common.base import background
from common.base.errors import NightcrewError
from common.base.text import one_line
from common.bus.connection import Overtaken
from common.domain.mission.mission import Role
from common.domain.protocol.conversation import Image, Reply, Request
from common.domain.protocol.events import Call, CallSettled
from common.domain.protocol.steps import Replied
from common.models import Model
from common.models.bound import image_bound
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
# What the output cap is multiplied by after a reply that it cut off.
RAISE = 4

# Makes a call, given the extra output tokens that were reserved for it.
Send = Callable[[int], Awaitable[Reply]]


@dataclass(frozen=True, slots=True)
class ModelChoice:
    """Which model does a role's thinking."""

    role: Role
    model: str
    fallback: str | None = None


class Caller:
    def __init__(self, job_context: JobContext, role: Role, models: dict[Model, str]) -> None:
        """`models` are in order of preference, each with its label in the mission."""
        self._job_context, self._role, self._models = job_context, role, models
        self._pool = job_context.models
        # A model that has declined a request of this job would decline the same words again.
        self._declined = {
            model: _refusal(step)
            for step in job_context.earlier
            if isinstance(step, Replied) and step.reply.stop == "refused"
            for model, label in models.items()
            if (step.label, step.model) == (label, model.spec.name)
        }

    @classmethod
    async def choose(cls, job_context: JobContext, choice: ModelChoice) -> "Caller":
        mission, pool = job_context.run_spec.mission, job_context.models
        labels = filter(None, (choice.model, choice.fallback))
        models = {await pool.get(mission.model(label)): label for label in labels}
        return cls(job_context, choice.role, models)

    @property
    def room(self) -> int:
        """The input tokens that fit, whichever of the models answers."""
        return min(model.limits.room for model in self._models)

    def size(self, request: Request) -> int:
        """At least as many tokens as the request has."""
        return min(model.input_bound(request) for model in self._models)

    def image_size(self, image: Image) -> int:
        return min(image_bound(image, model.spec.name) for model in self._models)

    async def consult(self, request: Request) -> Replied:
        """Outages and rate limits are waited out here. The scheduler decides when to give up.

        Raises `ModelFailure` if the request itself is at fault or every model has declined it,
        and `NightcrewError` for a key.
        """
        pause, unusable = FIRST_PAUSE, dict[Model, ModelFailure]()
        while True:
            usable = [m for m in self._models if m not in self._declined and m not in unusable]
            if not usable:
                for failure in reversed(unusable.values()):
                    raise NightcrewError(str(failure)) from failure
                raise ModelFailure("blocked", " ".join(self._declined.values()))
            model = min(usable, key=self._pool.rest_left)
            if wait := self._pool.rest_left(model):
                await asyncio.sleep(min(wait, LONGEST_PAUSE))
                # In a long wait it still asks now and then, to hear if the run has stopped.
                if wait < LONGEST_PAUSE:
                    continue
            try:
                replied = await self._call(model, request, pause)
            except ModelFailure as failure:
                if failure.kind in ("bad_request", "context"):
                    raise
                if failure.kind == "blocked":
                    self._declined[model] = str(failure)
                elif failure.kind == "auth":
                    unusable[model] = failure
                    if model is not list(self._models)[-1]:
                        self._pool.rest(model, BAD_KEY_PAUSE)
                else:
                    pause = min(pause * 2, LONGEST_PAUSE)
                continue
            if replied and replied.reply.stop == "refused":
                self._declined[model] = _refusal(replied)
            elif replied:
                return replied

    def _plan(self, model: Model, request: Request) -> Call:
        size, least = model.input_bound(request), model.limits.least_cap
        own = [t for t in request.turns if isinstance(t, Reply) and t.origin == model.origin]
        raised = (RAISE * (reply.cap or least) for reply in own if _hit_the_cap(reply))
        wanted = max([self._pool.cap(model, self._role), *raised])
        extra = max(min(wanted, model.most_cap, model.limits.window - size) - least, 0)
        return self.price(model, size, least, extra, bool(own and _hit_the_cap(own[-1])))

    def price(self, model: Model, size: int, least: int, extra: int, insists: bool) -> Call:
        """The call at its smallest cap, and the extra output that it would like."""
        cost = model.worst_case(size, least)
        more = model.worst_case(size, least + extra).usd - cost.usd if extra else 0.0
        return Call(
            self._job_context.new_key(),
            self._job_context.job.id,
            self._role,
            model.spec.name,
            cost.tokens,
            cost.usd,
            extra,
            usd_per_extra=more / (extra or 1),
            insists=bool(extra) and insists,
        )

    async def _call(self, model: Model, request: Request, pause: float) -> Replied | None:
        call, least = self._plan(model, request), model.limits.least_cap
        return await self.pay(model, call, lambda extra: model.call(request, least + extra), pause)

    async def pay(
        self,
        model: Model,
        call: Call,
        send: Send,
        pause: float,
        needed: Callable[[], bool] = lambda: True,
    ) -> Replied | None:
        """None if the model pushed back, or the need passed, while it waited for its turn."""
        job_context, extra = self._job_context, await self._reserve(call)
        if self._pool.rest_left(model) or not needed():
            why = f"{call.model} needs a pause" if needed() else "nobody waits for its reply"
            reason = f"it was held back, since {why}"
            await job_context.report(CallSettled(call.id, "refused", reason=reason))
            return None
        exchange = asyncio.ensure_future(self._exchange(model, call, send, extra, pause))
        try:
            return await asyncio.shield(exchange)
        except asyncio.CancelledError:
            # The reply is paid for either way, so a process that is leaving waits for it.
            await asyncio.wait([exchange], timeout=job_context.grace)
            await background.stop(exchange)
            raise

    async def _reserve(self, call: Call) -> int:
        job_context = self._job_context
        asking = asyncio.ensure_future(job_context.reserve(call))
        try:
            return await asyncio.shield(asking)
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

    async def _exchange(
        self, model: Model, call: Call, send: Send, extra: int, pause: float
    ) -> Replied:
        meter = self._pool.meters.model(self._role, model.spec.name)
        began = time.monotonic()
        try:
            reply = await send(extra)
        except ModelFailure as failure:
            meter.errors[failure.kind] += 1
            log.warning("a call to %s failed (%s): %s", model.spec.name, failure.kind, failure)
            # Before the report, which lets the next call in line go.
            if failure.kind in ("rate_limit", "outage"):
                asked, guess = failure.retry_after, pause * random.uniform(1, 1.5)
                self._pool.rest(model, guess if asked is None else max(asked, pause / 4))
            await self._job_context.report(_settled(model, call, failure))
            raise
        meter.answered.add(time.monotonic() - began)
        meter.cache_hits += reply.usage.cache_read > 0
        settled = CallSettled(call.id, "answered", reply.usage, model.usd(reply.usage))
        replied = Replied(reply, model.spec.name, settled, self._models[model])
        if reply.stop == "done" and reply.answers:
            self._pool.note_reply(model, self._role, reply.usage.output)
        try:
            await self._job_context.transcript.append(replied)
        except Overtaken:
            # This holder was replaced meanwhile, but only it knows what the call really cost.
            await self._job_context.report(settled)
            raise
        await self._job_context.report(settled)
        return replied


def _hit_the_cap(reply: Reply) -> bool:
    return reply.stop == "truncated" and not reply.reason


def _refusal(replied: Replied) -> str:
    why = one_line(replied.reply.reason, 500).rstrip(".")
    # The bare ending says less than the model's own words.
    if why in ("", "refusal"):
        why = one_line(replied.reply.text, 500).rstrip(".") or "no reason was given"
    return f"Model {replied.model} refused: {why}."


def _settled(model: Model, call: Call, failure: ModelFailure) -> CallSettled:
    unbilled = CallSettled(call.id, "refused", reason=str(failure), overloaded=failure.overloaded)
    if failure.maybe_billed:
        usd = model.usd(failure.usage) if failure.usage else 0.0
        return replace(unbilled, ending="lost", usage=failure.usage, usd=usd)
    if failure.kind in ("rate_limit", "outage"):
        return replace(unbilled, ending=failure.kind)
    return unbilled
