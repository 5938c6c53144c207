"""Makes a program's calls as our own agent's are made: reserved, capped, stored and settled."""

import asyncio
import time
from contextlib import suppress

from common.agent.caller import FIRST_PAUSE, LONGEST_PAUSE, Caller
from common.base.errors import NightcrewError
from common.base.text import one_line
from common.domain.protocol.conversation import Reply
from common.domain.protocol.steps import Replied
from common.models import Model
from common.models.failure import ModelFailure
from common.runtime.jobs.job_context import JobContext
from worker.gateway.answer import Answer
from worker.gateway.refusal import Aside, Refusal
from worker.gateway.vetting import Vetted, Vetter

# A program that hangs up sooner than this has not run out of patience with the gateway.
LONG_WAIT_SECONDS = 1.0
_LOOK_SECONDS = 0.2


class Forwarder:
    """One program's. The ledger holds one call for each job, so it makes one at a time."""

    def __init__(self, job_context: JobContext, model: Model, label: str) -> None:
        self.model, self.vetter = model, Vetter(model)
        self._pool, self._caller = job_context.models, Caller(job_context, "worker", {model: label})
        self.answered = 0
        # Whether the latest reply had neither text nor a tool call.
        self.was_empty = False
        # The latest refusal, and one that the program has not got past.
        self.refusal: str | None = None
        self.dead_end: str | None = None
        # How the budget or the provider spoilt the latest call, if either did.
        self.spoilt: str | None = None
        # Whether the program hung up on the latest call after that had been kept waiting.
        self.hung_up = False
        replies = (step.reply for step in job_context.earlier if isinstance(step, Replied))
        self._insists = any(reply.stop == "truncated" for reply in replies)
        self._turn, self._waited = asyncio.Lock(), 0.0
        self._waiting_since: float | None = None

    def waited(self) -> float:
        """The seconds spent on the budget, on a provider's pauses and on calls that failed."""
        since = self._waiting_since
        return self._waited + (0.0 if since is None else time.monotonic() - since)

    def refuse(self, refusal: Refusal, answer: Answer) -> None:
        self.refusal = str(refusal)
        if not (isinstance(refusal, Aside) and self.answered):
            self.dead_end = self.refusal
        answer.fail(self.refusal, refusal.status, refusal.code)

    async def forward(self, raw: bytes, betas: str, answer: Answer) -> None:
        """Raises what must end the attempt: a lost job, or a key that does not work."""
        before = self.waited()
        async with self._turn:
            heard = not answer.abandoned and await self._answer(raw, betas, answer)
            self.hung_up |= not heard and self.waited() - before >= LONG_WAIT_SECONDS

    async def _answer(self, raw: bytes, betas: str, answer: Answer) -> bool:
        """Whether the program stayed for the answer."""
        try:
            vetted = self.vetter.vet(answer.wire, raw, betas)
            answer.with_usage = vetted.wants_usage
            reply = await self._see_through(vetted, answer)
        except Refusal as refusal:
            self.refuse(refusal, answer)
            return True
        finally:
            self._stop_waiting()
        if reply:
            self._take(reply, vetted)
            answer.end()
        return not (answer.abandoned and (answer.missed or not reply))

    async def _see_through(self, vetted: Vetted, answer: Answer) -> Reply | None:
        """Outages and rate limits are waited out here, unless the program has seen a part."""
        model, request, pause = self.model, vetted.request, FIRST_PAUSE
        least, sent = request.least_cap, 0.0

        async def send(extra: int) -> Reply:
            nonlocal sent
            sent = self._stop_waiting()
            return await model.relay(request, least + extra, answer)

        self._waiting_since = time.monotonic()
        while await self._rested(answer):
            extra = vetted.wanted_cap - least
            call = self._caller.price(model, request.size, least, extra, self._insists)
            try:
                replied = await self._caller.pay(
                    model, call, send, pause, lambda: not answer.abandoned
                )
            except ModelFailure as failure:
                if failure.kind == "auth":
                    raise NightcrewError(str(failure)) from failure
                if failure.kind not in ("rate_limit", "outage"):
                    code = "context_length_exceeded" if failure.kind == "context" else None
                    self.spoilt = None
                    raise Refusal(str(failure), code=code) from None
                self._waiting_since, self.spoilt = sent, str(failure).rstrip(".")
                if answer.streaming:
                    answer.fail("The provider broke off this reply. Ask again.", 502)
                    return None
                pause = min(pause * 2, LONGEST_PAUSE)
            else:
                if replied:
                    return replied.reply
        return None

    async def _rested(self, answer: Answer) -> bool:
        """False if the program hangs up first. A long pause is cut short, to hear of a stop."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_PAUSE):
                while (left := self._pool.rest_left(self.model)) and not answer.abandoned:
                    await asyncio.sleep(min(left, _LOOK_SECONDS))
        return not answer.abandoned

    def _stop_waiting(self) -> float:
        self._waited, self._waiting_since = self.waited(), None
        return time.monotonic()

    def _take(self, reply: Reply, vetted: Vetted) -> None:
        self.vetter.learn(reply)
        self.answered += 1
        self.was_empty = not (reply.text.strip() or reply.calls)
        self.dead_end = self.spoilt = None
        self.hung_up = False
        name, cut = self.model.spec.name, reply.stop == "truncated"
        self._insists = cut and reply.cap < min(vetted.wanted_cap, self.model.most_cap)
        if self._insists:
            self.spoilt = f"the budget left room for only {reply.cap:,} tokens of a longer reply"
        elif cut:
            self.dead_end = f"The reply of model {name} was cut short."
        elif reply.stop == "refused":
            why = one_line(reply.reason or reply.text, 300).rstrip(".")
            self.dead_end = self.refusal = f"Model {name} refused: {why}."
