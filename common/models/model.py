"""A model that can say what a call may cost before making it."""

import asyncio
import json
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from common.base.text import each_text
from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Cost, Reply, Request, ToolCall, Usage, Withheld
from common.models.assembly import Assembly, CompletionAssembly, MessageAssembly, ResponseAssembly
from common.models.bound import fingerprint, input_bound
from common.models.chat import Chat
from common.models.diagnosis import diagnose
from common.models.dialect import Form, amend, first_guess
from common.models.failure import ModelFailure
from common.models.limits import find_limits
from common.models.messages import Messages
from common.models.prices import Tariff, find_tariff
from common.models.prompt import Prompt, build_prompt, claim_id, encodable, parse_arguments
from common.models.relay import Listener, Relayed
from common.models.responses import Responses
from common.models.settings import WireName, check_options, is_claude, read_key, wire_name
from common.models.wire import Unfinished, Wire

if TYPE_CHECKING:
    from common.models.transport import Answer

_MOST_FORMS = 6

# Two threads importing packages with cycles in common can each see the other's half-made modules.
_LOADING = threading.Lock()


async def connect(spec: ModelSpec) -> "Model":
    """Get ready to call a model. Sends nothing."""
    check_options(spec)
    # Loading an SDK takes a second or more, which would hold up the heartbeats on this loop.
    return await asyncio.to_thread(_load, spec, read_key(spec))


def _load(spec: ModelSpec, key: str | None) -> "Model":
    with _LOADING:
        return Model(spec, key)


class Model:
    """Made by `connect`. Serves any number of calls at once."""

    def __init__(self, spec: ModelSpec, key: str | None) -> None:
        from common.models.transport import Transport

        self.spec = spec
        self._key = key
        self._tariff = find_tariff(spec)
        self.limits = find_limits(spec, self._tariff.window)
        self.origin = f"{wire_name(spec)}:{spec.name}"
        self._wire, self._assembly = _choose_wire(wire_name(spec), spec, self._tariff)
        self._dialect = first_guess(spec)
        self._transport = Transport(spec, key)
        # Whether the latest reply came as a stream.
        self.streamed = False

    @property
    def most_cap(self) -> int:
        return self._dialect.most_cap or self.limits.most_cap

    def input_bound(self, request: Request) -> int:
        return self._input_bound(self._prompt(request))

    def worst_case(self, input_tokens: int, cap: int) -> Cost:
        usage = self._tariff.dearest(input_tokens, cap)
        return Cost(usage.total, self.usd(usage))

    def usd(self, usage: Usage) -> float:
        """The price of one call. Rates can depend on a call's size, so never pass a sum."""
        return self._tariff.usd(usage)

    async def call(self, request: Request, cap: int | None = None) -> Reply:
        """Make at most one request that can be billed. Raises only `ModelFailure`.

        A request that the server refuses for its form is sent again in another.
        """
        least = None if self.spec.max_output else self.limits.least_cap
        cap = cap or self.limits.least_cap
        tried = [Form(self._dialect, min(cap, self._dialect.most_cap or cap))]
        while True:
            prompt = self._prompt(request, tried[-1].withheld)
            try:
                return await self._ask(prompt, tried[-1])
            except ModelFailure as failure:
                form = amend(tried[-1], prompt, failure, least)
                if form is None or form in tried or len(tried) == _MOST_FORMS:
                    raise
                tried.append(form)

    async def relay(self, request: Relayed, cap: int, listener: Listener) -> Reply:
        """`call`, for a request that an outside program wrote."""
        wire, new_assembly = _choose_wire(request.wire, self.spec, self._tariff)
        tried = [Form(self._dialect, min(cap, self._dialect.most_cap or cap))]
        while True:
            form, assembly = tried[-1], new_assembly()
            body = request.written(form)
            answer = await self._transport.post(
                wire.path, body, assembly, form.cap, betas=request.betas, hear=listener.event
            )
            try:
                reply = self._read(answer, assembly, wire)
            except ModelFailure as failure:
                self._bound_loss(failure, answer, assembly, request.size)
                # The cap is all that nightcrew wrote of this request, so all that it may change.
                other = amend(form, Prompt("", (), ()), failure, request.least_cap)
                if not other or body == request.written(other) or len(tried) == _MOST_FORMS:
                    raise
                tried.append(other)
                continue
            if len(tried) > 1:
                self._dialect = form.dialect
            if answer.content is not None:
                listener.whole(answer.content)
            reply = replace(reply, native="", cap=form.cap)
            if _is_counted(reply.usage):
                return replace(reply, answers=request.fingerprint)
            return replace(reply, usage=self._tariff.dearest(request.size, form.cap))

    async def close(self) -> None:
        await self._transport.close()

    def _prompt(self, request: Request, withheld: tuple[Withheld, ...] = ()) -> Prompt:
        return build_prompt(request, self.origin, withheld, binds=is_claude(self.spec))

    def _input_bound(self, prompt: Prompt) -> int:
        return input_bound(prompt, self._wire.tool_preamble, self.spec.name)

    async def _ask(self, prompt: Prompt, form: Form) -> Reply:
        assembly, known = self._assembly(), self._dialect
        body = self._write(prompt, form)
        answer = await self._transport.post(self._wire.path, body, assembly, form.cap)
        try:
            reply = self._read(answer, assembly, self._wire)
        except ModelFailure as failure:
            self._bound_loss(failure, answer, assembly, self._input_bound(prompt))
            if not (failure.kind == "blocked" and failure.maybe_billed):
                raise
            # It is stored as a reply is, so that it is not paid for again.
            usage = failure.usage or self._tariff.dearest(self._input_bound(prompt), form.cap)
            return Reply("", (), "refused", usage, self.origin, reason=failure.said.strip()[:500])
        counted = _is_counted(reply.usage)
        if form.dialect != known:
            self._dialect = form.dialect
        self.streamed = answer.content is None
        # A stream with no counts is charged its worst case, and a whole reply may have them.
        if self.streamed and not counted:
            self._dialect = replace(self._dialect, streams=False)
        return replace(
            reply,
            calls=_usable_calls(reply, prompt),
            usage=reply.usage
            if counted
            else self._tariff.dearest(self._input_bound(prompt), form.cap),
            origin=self.origin,
            answers=fingerprint(prompt) if counted else "",
            cap=form.cap,
            prefix=prompt.prefix if reply.native else "",
            withheld=form.withheld,
        )

    def _bound_loss(
        self, failure: ModelFailure, answer: "Answer", assembly: Assembly, size: int
    ) -> None:
        if answer.content is None and assembly.error and not assembly.begun:
            # The server gave up before the model wrote anything.
            failure.maybe_billed = failure.kind in ("outage", "blocked")
            failure.usage = self._tariff.dearest(size, 0)

    def _write(self, prompt: Prompt, form: Form) -> bytes:
        stream = {"stream": True} if form.dialect.streams else {}
        try:
            return msgspec.json.encode(
                {**self._wire.write(prompt, form), **stream, **self.spec.options}
            )
        except (TypeError, ValueError) as error:
            message = f"The request for model {self.spec.name} is not JSON: {error}."
            raise ModelFailure("bad_request", f"{message} Check its options.") from None

    def _read(self, answer: "Answer", assembly: Assembly, wire: Wire) -> Reply:
        status, headers, content = answer
        text = (content or b"").decode(errors="replace")
        if status >= 300:
            raise diagnose(self.spec, self._key, status, headers, text)
        try:
            # Unlike msgspec, this decoder accepts half a surrogate pair, which models do emit.
            body = each_text(assembly.body() if content is None else json.loads(text), encodable)
            if error := assembly.error or _error_in(body):
                raise diagnose(self.spec, self._key, status, headers, json.dumps({"error": error}))
            if content is None and not assembly.ended:
                raise Unfinished(None, Usage())
            return wire.read(body)
        except Unfinished as ending:
            message = f"Model {self.spec.name} {ending}. Try again, or check the server's log."
            failure = ModelFailure("outage", message, maybe_billed=True)
            failure.usage = ending.usage if _is_counted(ending.usage) else None
            raise failure from None
        except (ValueError, TypeError, RecursionError, msgspec.ValidationError):
            raise ModelFailure(
                "outage",
                f"Model {self.spec.name} answered with something that is not a reply. "
                f"If this recurs, check that its base_url serves {wire.path}.",
                maybe_billed=True,
            ) from None


def _choose_wire(
    name: WireName, spec: ModelSpec, tariff: Tariff
) -> tuple[Wire, Callable[[], Assembly]]:
    match name:
        case "anthropic":
            return Messages(spec), MessageAssembly
        case "responses":
            # The models that charge for cache writes are those that cache only at breakpoints.
            return Responses(spec, breakpoints=tariff.lists_cache_writes), ResponseAssembly
        case "chat":
            return Chat(spec), CompletionAssembly


def _error_in(body: object) -> object:
    match body:
        case {"error": error} if error:
            return error
        case {"choices": [{"error": error}, *_]}:
            return error
        case _:
            return None


def _is_counted(usage: Usage) -> bool:
    return usage.all_input > 0 and min(msgspec.structs.astuple(usage)) >= 0


def _usable_calls(reply: Reply, prompt: Prompt) -> tuple[ToolCall, ...]:
    """Calls with ids unique in the conversation, and none that is unsafe to run as it parses."""
    if reply.stop == "refused":
        return ()
    taken = {call.id for turn in prompt.turns if isinstance(turn, Reply) for call in turn.calls}
    calls = []
    for call in reply.calls:
        calls.append(ToolCall(claim_id(call.id, taken), call.name, call.arguments.strip() or "{}"))
    # Servers close the JSON of a call that was cut short, and half a command must never run.
    if reply.stop == "truncated" and calls and parse_arguments(calls[-1].arguments) is not None:
        calls[-1] = replace(calls[-1], arguments=calls[-1].arguments[:-1])
    return tuple(calls)
