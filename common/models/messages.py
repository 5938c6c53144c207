"""Anthropic's Messages API."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from common.domain.protocol.conversation import Reply, Stop, ToolCall, Usage
from common.models.prompt import NO_REPLY, Prompt, UserTurn, parse_arguments
from common.models.wire import Json, WireTarget

if TYPE_CHECKING:
    from anthropic.types import MessageParam, TextBlockParam, ToolResultBlockParam
    from anthropic.types import ToolUseBlockParam as ToolUse
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming as Body

_STOPS: dict[str | None, Stop] = {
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


class _Message(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None


class Messages:
    path = "/v1/messages"
    tool_preamble = 1024

    def __init__(self, target: WireTarget) -> None:
        self._target = target

    def write(self, prompt: Prompt) -> Body:
        # Three breakpoints: after what all tasks share, at the end, and where the previous
        # request ended, since the server looks back only twenty blocks for that by itself.
        recent = len(prompt.turns) - 3
        body: Body = {
            "model": self._target.spec.name,
            "max_tokens": self._target.max_output,
            "messages": [
                _user(turn, cached=i >= recent) if isinstance(turn, UserTurn) else _assistant(turn)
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
        return Reply(
            text="".join(block.text for block in message.content if block.type == "text"),
            calls=tuple(
                ToolCall(block.id, block.name, json.dumps(block.input, ensure_ascii=False))
                for block in message.content
                if block.type == "tool_use"
            ),
            stop=_STOPS.get(message.stop_reason, "done"),
            usage=_usage(message.usage),
            native=_layout(body["content"]),
        )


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
    blocks: list[ToolResultBlockParam | TextBlockParam] = [
        {"type": "tool_result", "tool_use_id": r.call_id, "content": r.text, "is_error": r.failed}
        for r in turn.results
    ]
    for text in turn.texts:
        blocks.append({"type": "text", "text": text})
    if cached:
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
    return {"role": "user", "content": blocks}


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
