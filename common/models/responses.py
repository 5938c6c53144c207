"""OpenAI's Responses API, with nothing stored on the server."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Reply, Stop, ToolCall, ToolResult
from common.models.dialect import Form
from common.models.prompt import Prompt, UserTurn
from common.models.settings import is_hosted
from common.models.wire import Json, split_usage, with_ending

if TYPE_CHECKING:
    from openai.types.responses import (
        ResponseFunctionCallOutputItemListParam,
        ResponseInputTextParam,
    )
    from openai.types.responses import ResponseFunctionToolCallParam as FunctionCall
    from openai.types.responses import ResponseInputItemParam as Item
    from openai.types.responses.response_create_params import (
        ResponseCreateParamsBase as Body,
    )

_STOPS: dict[str, Stop] = {
    "completed": "done",
    "incomplete": "truncated",
    "max_output_tokens": "truncated",
    "content_filter": "refused",
}
# A returned item has more fields than the API accepts back. A call's own come from the reply.
_RESENT_FIELDS = {
    "reasoning": ("type", "id", "summary", "content", "encrypted_content"),
    "message": ("type", "id", "role", "status", "content", "phase"),
    "function_call": ("type", "id"),
}


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: Json | None = None


class _Part(Struct):
    text: str = ""
    refusal: str | None = None


class _Item(Struct):
    type: str
    content: list[_Part] | None = None
    call_id: str | None = None
    name: str = ""
    # Only a function call's are text.
    arguments: Any = ""
    input: Any = ""


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[_Item]
    status: str | None = None
    incomplete_details: _Incomplete | None = None
    usage: _Usage | None = None


class Responses:
    path = "/responses"
    tool_preamble = 512

    def __init__(self, spec: ModelSpec, *, breakpoints: bool) -> None:
        self._spec = spec
        self._breakpoints = breakpoints and is_hosted(spec)

    def write(self, prompt: Prompt, form: Form) -> Body:
        spec = self._spec
        items: list[Item] = []
        if prompt.system:
            shared: ResponseInputTextParam = {"type": "input_text", "text": prompt.system}
            if self._breakpoints:
                shared["prompt_cache_breakpoint"] = {"mode": "explicit"}
            items.append({"role": "system", "content": [shared]})
        for turn in prompt.turns:
            items += _user(turn) if isinstance(turn, UserTurn) else _assistant(turn)
        body: Body = {
            "model": spec.name,
            "max_output_tokens": form.cap,
            "input": items,
            "store": False,
        }
        # The families from before reasoning may refuse to be asked for it.
        if not spec.name.startswith(("gpt-3", "gpt-4")):
            body["include"] = ["reasoning.encrypted_content"]
        if prompt.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.schema,
                    # Strict schemas cannot have optional arguments.
                    "strict": False,
                }
                for tool in prompt.tools
            ]
        if is_hosted(spec):
            body["prompt_cache_key"] = prompt.cache_key
        return body

    def read(self, body: Json) -> Reply:
        response = msgspec.convert(body, _Response)
        messages = [item for item in response.output if item.type == "message"]
        parts = [part for message in messages for part in message.content or ()]
        ending = response.status
        if response.incomplete_details and response.incomplete_details.reason:
            ending = response.incomplete_details.reason
        refusal = " ".join(part.refusal for part in parts if part.refusal)
        usage = response.usage or _Usage()
        reply = Reply(
            text="\n\n".join(text for part in parts if (text := part.text or part.refusal)),
            calls=tuple(
                ToolCall(
                    item.call_id or "",
                    item.name,
                    msgspec.convert(item.input or item.arguments, str),
                )
                for item in response.output
                if item.type in ("function_call", "custom_tool_call")
            ),
            usage=split_usage(usage.input_tokens, usage.output_tokens, usage.input_tokens_details),
            native=_layout(body["output"]),
            reason=refusal,
        )
        return with_ending(reply, "content_filter" if refusal else ending, _STOPS)


def _layout(output: list[Json]) -> str:
    """The items in their order, if they hold anything that text and calls cannot rebuild."""
    # An item with only an id would be looked up on the server, which kept nothing.
    layout = [
        {name: item[name] for name in _RESENT_FIELDS[item["type"]] if item.get(name) is not None}
        for item in output
        if item["type"] in _RESENT_FIELDS
        and (
            item["type"] == "function_call" or item.get("content") or item.get("encrypted_content")
        )
    ]
    needed = any(item["type"] == "reasoning" or "phase" in item for item in layout)
    return json.dumps(layout) if needed else ""


def _user(turn: UserTurn) -> list[Item]:
    items: list[Item] = [
        {"type": "function_call_output", "call_id": result.call_id, "output": _output(result)}
        for result in turn.results
    ]
    for text in turn.texts:
        items.append({"role": "user", "content": text})
    return items


def _output(result: ToolResult) -> str | ResponseFunctionCallOutputItemListParam:
    if result.image is None:
        return result.text
    # With no detail named, newer models do not scale an image down, and its cost has no limit.
    return [
        {"type": "input_text", "text": result.text},
        {"type": "input_image", "image_url": result.image.url, "detail": "high"},
    ]


def _assistant(reply: Reply) -> list[Item]:
    calls: list[FunctionCall] = [
        {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
        }
        for call in reply.calls
    ]
    items: list[Any] = []
    for item in json.loads(reply.native or "[]"):
        if item["type"] != "function_call":
            items.append(item)
        elif calls:
            items.append(item | calls.pop(0))
    # Reasoning is accepted only with the item that it led to.
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    if reply.text and not items:
        items.append({"role": "assistant", "content": reply.text})
    return items + calls
