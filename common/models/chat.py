"""Chat Completions, as OpenAI and the servers that imitate it speak it."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any, cast

import msgspec
from msgspec import Meta, Struct

from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Reply, Stop, ToolCall
from common.models.dialect import Dialect, Form
from common.models.prompt import Prompt, UserTurn
from common.models.settings import SHORT_CACHE, is_hosted
from common.models.wire import Json, split_usage, with_ending

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionContentPartParam as ContentPart
    from openai.types.chat import ChatCompletionMessageFunctionToolCallParam as FunctionCall
    from openai.types.chat import ChatCompletionMessageParam as Message
    from openai.types.chat.completion_create_params import (
        CompletionCreateParamsBase as Body,
    )

_STOPS: dict[str, Stop] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "tool_use"), "done"),
    **dict.fromkeys(("eos", "eos_token", "end_turn", "stop_sequence"), "done"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "truncated"),
    **dict.fromkeys(("content_filter", "refusal", "safety"), "refused"),
}
# Google's documented stand-in for the signature of a call that Gemini did not make.
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# Each server has its own name for reasoning, and gets back the one that it used.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: Json | None = None


class _Function(Struct):
    name: str | None = None
    # Some servers send the object itself in place of its JSON text.
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None
    extra_content: Any = None


class _Part(Struct):
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]
    usage: _Usage | None = None


class _Native(Struct, omit_defaults=True):
    reasoning: Json = {}
    # One for each call. Gemini keeps its thought signatures there.
    extra_content: list[Any] = []


class Chat:
    path = "/chat/completions"
    tool_preamble = 512

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    def write(self, prompt: Prompt, form: Form) -> Body:
        dialect = form.dialect
        messages: list[Message] = []
        if prompt.system:
            messages.append({"role": "system", "content": prompt.system})
            if dialect.marks_cache:
                _mark(messages[-1])
        for index, turn in enumerate(prompt.turns):
            if isinstance(turn, Reply):
                messages.append(_assistant(turn, dialect))
                continue
            messages += _user(turn)
            if dialect.marks_cache and prompt.is_breakpoint(index):
                _mark(messages[-1])
        body: Body = {"model": self._spec.name, "messages": messages}
        if dialect.streams:
            body["stream_options"] = {"include_usage": True}
        if dialect.renamed_cap:
            body["max_completion_tokens"] = form.cap
        else:
            body["max_tokens"] = form.cap
        if prompt.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.schema,
                    },
                }
                for tool in prompt.tools
            ]
        if is_hosted(self._spec):
            body["prompt_cache_key"] = prompt.cache_key
        return body

    def read(self, body: Json) -> Reply:
        completion = msgspec.convert(body, _Completion)
        choice = completion.choices[0]
        content, calls = choice.message.content, choice.message.tool_calls or []
        text = "".join(part.text for part in content) if isinstance(content, list) else content
        raw = body["choices"][0]["message"]
        native = _Native(
            {name: raw[name] for name in _REASONING_FIELDS if raw.get(name) is not None},
            [call.extra_content for call in calls] if any(c.extra_content for c in calls) else [],
        )
        usage = completion.usage or _Usage()
        output = usage.completion_tokens
        if output is not None and usage.prompt_tokens and usage.total_tokens:
            # Some servers bill reasoning but count it only in the total.
            output = max(output, usage.total_tokens - usage.prompt_tokens)
        refusal = choice.message.refusal or ""
        reply = Reply(
            text=text or refusal,
            calls=tuple(map(_call, calls)),
            usage=split_usage(usage.prompt_tokens, output, usage.prompt_tokens_details),
            native="" if native == _Native() else msgspec.json.encode(native).decode(),
            reason=refusal,
        )
        return with_ending(reply, "refusal" if refusal else choice.finish_reason, _STOPS)


def _call(call: _Call) -> ToolCall:
    arguments = call.function.arguments or ""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    return ToolCall(call.id or "", call.function.name or "", arguments)


def _user(turn: UserTurn) -> list[Message]:
    messages: list[Message] = [
        {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
        for result in turn.results
    ]
    # Many chat templates refuse two user messages in a row.
    text = "\n\n".join(turn.texts)
    # Only the user may show an image here.
    parts: list[ContentPart] = []
    for result in turn.results:
        if result.image:
            parts.append({"type": "text", "text": f"The image of call {result.call_id}:"})
            parts.append(
                {"type": "image_url", "image_url": {"url": result.image.url, "detail": "high"}}
            )
    if parts and text:
        parts.append({"type": "text", "text": text})
    if parts or text:
        messages.append({"role": "user", "content": parts or text})
    return messages


def _mark(message: Message) -> None:
    """Put a cache breakpoint at the end of the message."""
    marked = cast(Json, message)
    if isinstance(marked["content"], str):
        marked["content"] = [{"type": "text", "text": marked["content"]}]
    marked["content"][-1]["cache_control"] = SHORT_CACHE


def _assistant(reply: Reply, dialect: Dialect) -> Message:
    native = msgspec.json.decode(reply.native or "{}", type=_Native)
    calls: list[FunctionCall] = [
        {"type": "function", "id": c.id, "function": {"name": c.name, "arguments": c.arguments}}
        for c in reply.calls
    ]
    for call, extra in zip(calls, native.extra_content, strict=False):
        if extra:
            cast(Json, call)["extra_content"] = extra
    if calls and dialect.signs_calls and not native.extra_content:
        for call in calls:
            cast(Json, call)["extra_content"] = _NO_SIGNATURE
    message: Json = {"role": "assistant", "content": reply.text or None, **native.reasoning}
    if dialect.echoes_reasoning and not message.get("reasoning_content"):
        message["reasoning_content"] = " "
    if calls:
        message["tool_calls"] = calls
    return cast("Message", message)
