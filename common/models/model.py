"""A model that can say what a call may cost before making it."""

import asyncio
import json
import threading
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from common.base.text import each_text
from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Cost, Reply, Request, ToolCall, Usage
from common.models.bound import fingerprint, input_bound
from common.models.chat import Chat
from common.models.diagnosis import diagnose
from common.models.failure import ModelFailure
from common.models.messages import Messages
from common.models.prices import Tariff, find_tariff
from common.models.prompt import Prompt, build_prompt, claim_id, encodable, parse_arguments
from common.models.responses import Responses
from common.models.settings import check_options, read_key, wire_name
from common.models.wire import Wire, WireTarget

if TYPE_CHECKING:
    import httpx2

DEFAULT_WINDOW = 32_768
DEFAULT_MAX_OUTPUT = 8_192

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
        self.window: int = spec.context or self._tariff.window or DEFAULT_WINDOW
        self.max_output: int = min(spec.max_output or DEFAULT_MAX_OUTPUT, self.window // 4 or 1)
        self._origin = f"{wire_name(spec)}:{spec.name}"
        self._wire = _choose_wire(WireTarget(spec, self.max_output), self._tariff)
        self._transport = Transport(spec, key)

    def input_bound(self, request: Request) -> int:
        return input_bound(build_prompt(request, self._origin), self._wire.tool_preamble)

    def worst_case(self, request: Request) -> Cost:
        usage = self._worst_usage(request)
        return Cost(usage.total, self.usd(usage))

    def usd(self, usage: Usage) -> float:
        """The price of one call. Rates can depend on a call's size, so never pass a sum."""
        return self._tariff.usd(usage)

    async def call(self, request: Request) -> Reply:
        """Make exactly one request. Raises only `ModelFailure`."""
        prompt = build_prompt(request, self._origin)
        try:
            body = {**self._wire.write(prompt), **self.spec.options}
            content = msgspec.json.encode(body)
        except (TypeError, ValueError) as error:
            message = f"The request for model {self.spec.name} is not JSON: {error}."
            raise ModelFailure("bad_request", f"{message} Check its options.") from None
        response = await self._transport.post(self._wire.path, content)
        if not response.is_success:
            raise self._failure(response, sent_old_cap="max_tokens" in body)
        reply = self._read(response)
        reply = replace(reply, calls=_usable_calls(reply, prompt), origin=self._origin)
        usage = reply.usage
        if usage.all_input <= 0 or min(msgspec.structs.astuple(usage)) < 0:
            return replace(reply, usage=self._worst_usage(request))
        return replace(reply, answers=fingerprint(prompt))

    async def close(self) -> None:
        await self._transport.close()

    def _worst_usage(self, request: Request) -> Usage:
        return self._tariff.dearest(self.input_bound(request), self.max_output)

    def _read(self, response: "httpx2.Response") -> Reply:
        try:
            # Unlike msgspec, this decoder accepts half a surrogate pair, which models do emit.
            body = each_text(json.loads(response.content.decode(errors="replace")), encodable)
            if isinstance(body, dict) and body.get("error"):
                error = json.dumps({"error": body["error"]})
                raise diagnose(self.spec, self._key, response.status_code, response.headers, error)
            return self._wire.read(body)
        except (ValueError, TypeError, RecursionError, msgspec.ValidationError):
            raise ModelFailure(
                "outage",
                f"Model {self.spec.name} answered with something that is not a reply. "
                f"If this recurs, check that its base_url serves {self._wire.path}.",
                maybe_billed=True,
            ) from None

    def _failure(self, response: "httpx2.Response", *, sent_old_cap: bool) -> ModelFailure:
        text = response.text
        failure = diagnose(self.spec, self._key, response.status_code, response.headers, text)
        wants_new_cap = failure.kind == "bad_request" and "max_completion_tokens" in text
        if isinstance(self._wire, Chat) and sent_old_cap and wants_new_cap and "support" in text:
            self._wire.renamed_cap = True
            message = f"Model {self.spec.name} wants max_completion_tokens. A retry will send it."
            return ModelFailure("outage", message, retry_after=0.0)
        return failure


def _choose_wire(target: WireTarget, tariff: Tariff) -> Wire:
    match wire_name(target.spec):
        case "anthropic":
            return Messages(target)
        case "responses":
            # The models that charge for cache writes are those that cache only at breakpoints.
            return Responses(target, breakpoints=tariff.lists_cache_writes)
        case "chat":
            return Chat(target)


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
