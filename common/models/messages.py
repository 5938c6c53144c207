"""Anthropic's Messages API."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Reply, Stop, ToolCall, ToolResult, Usage
from common.models.dialect import Form
from common.models.prompt import NO_REPLY, Prompt, UserTurn, parse_arguments
from common.models.wire import Json, with_ending

if TYPE_CHECKING:
    from anthropic.types import MessageParam, TextBlockParam, ToolResultBlockParam
    from anthropic.types import ToolUseBlockParam as ToolUse
    from anthropic.types.message_create_params import MessageCreateParamsBase as Body

_STOPS: dict[str, Stop] = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "done",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "refusal": "refused",
    "schema_enforcement_failed": "refused",
}
_THINKING = ("thinking", "redacted_thinking")


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Block(Struct):
    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = {}
    # The input as it was streamed, which may be malformed or cut short.
    partial_json: str = ""


class _StopDetails(Struct):
    category: str | None = None
    explanation: str | None = None


class _Message(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None
    usage: _Usage | None = None


class Messages:
    path = "/v1/messages"
    tool_preamble = 1024

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    def write(self, prompt: Prompt, form: Form) -> Body:
        body: Body = {
            "model": self._spec.name,
            "max_tokens": form.cap,
            "messages": [
                _user(turn, cached=prompt.is_breakpoint(i))
                if isinstance(turn, UserTurn)
                else _assistant(turn)
                for i, turn in enumerate(prompt.turns)
            ],
        }
        if prompt.system:
            body["system"] = [
                {"type": "text", "text": prompt.system, "cache_control": {"type": "ephemeral"}}
            ]
        if prompt.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in prompt.tools
            ]
        return body

    def read(self, body: Json) -> Reply:
        message = msgspec.convert(body, _Message)
        details = message.stop_details or _StopDetails()
        reply = Reply(
            text="".join(block.text for block in message.content if block.type == "text"),
            calls=tuple(
                ToolCall(block.id, block.name, _arguments(block))
                for block in message.content
                if block.type == "tool_use"
            ),
            usage=_usage(message.usage),
            native=_layout(body["content"]),
            reason=": ".join(filter(None, (details.category, details.explanation))),
        )
        return with_ending(reply, message.stop_reason, _STOPS)


def _arguments(block: _Block) -> str:
    return block.partial_json or json.dumps(block.input, ensure_ascii=False)


def _usage(usage: _Usage | None) -> Usage:
    if usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return Usage()
    return Usage(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_input_tokens or 0,
        usage.cache_creation_input_tokens or 0,
    )


def _layout(content: list[Json]) -> str:
    """The blocks in their order if any is thinking, with a marker in place of each call."""
    layout: list[Json] = []
    for block in content:
        if block["type"] == "tool_use":
            layout.append({"type": "tool_use"})
        elif block["type"] == "text" and block.get("text", "").strip():
            layout.append({"type": "text", "text": block["text"]})
        # Thinking that was cut short has no signature, and would be refused.
        elif block["type"] in _THINKING and (block.get("signature") or block.get("data")):
            layout.append(block)
    return json.dumps(layout) if any(block["type"] in _THINKING for block in layout) else ""


def _user(turn: UserTurn, *, cached: bool) -> MessageParam:
    blocks: list[ToolResultBlockParam | TextBlockParam] = list(map(_result, turn.results))
    for text in turn.texts:
        blocks.append({"type": "text", "text": text})
    if cached:
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
    return {"role": "user", "content": blocks}


def _result(result: ToolResult) -> ToolResultBlockParam:
    block: ToolResultBlockParam = {
        "type": "tool_result",
        "tool_use_id": result.call_id,
        "content": result.text,
        "is_error": result.failed,
    }
    if image := result.image:
        block["content"] = [
            {"type": "text", "text": result.text},
            {
                "type": "image",
                "source": {"type": "base64", "media_type": image.media_type, "data": image.base64},
            },
        ]
    return block


def _assistant(reply: Reply) -> MessageParam:
    uses: list[ToolUse] = [
        {
            "type": "tool_use",
            "id": call.id,
            "name": call.name,
            "input": parse_arguments(call.arguments) or {},
        }
        for call in reply.calls
    ]
    blocks: list[Any] = []
    if reply.native:
        for block in json.loads(reply.native):
            if block["type"] != "tool_use":
                blocks.append(block)
            elif uses:
                blocks.append(uses.pop(0))
    elif reply.text:
        blocks.append({"type": "text", "text": reply.text})
    blocks += uses
    if blocks[-1]["type"] in _THINKING:
        blocks.append({"type": "text", "text": NO_REPLY})
    return {"role": "assistant", "content": blocks}
