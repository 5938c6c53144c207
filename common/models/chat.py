"""Chat Completions, as OpenAI and the servers that imitate it speak it."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Annotated, Any, cast

import msgspec
from msgspec import Meta, Struct

from common.domain.protocol.conversation import Reply, Stop, ToolCall
from common.models.openai_hosting import cache_key, is_hosted
from common.models.prompt import Prompt, UserTurn
from common.models.wire import Json, WireTarget, split_usage

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionMessageFunctionToolCallParam as FunctionCall
    from openai.types.chat import ChatCompletionMessageParam as Message
    from openai.types.chat.completion_create_params import (
        CompletionCreateParamsNonStreaming as Body,
    )

_STOPS: dict[str | None, Stop] = {"length": "truncated", "content_filter": "refused"}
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

    def __init__(self, target: WireTarget) -> None:
        self._target = target
        # OpenAI's reasoning models refuse `max_tokens`, while Ollama and older llama.cpp ignore
        # `max_completion_tokens` and would run uncapped. So other servers get the old name until
        # they refuse it: a wrong guess is then an error and never an overspend.
        self.renamed_cap = is_hosted(target.spec)

    def write(self, prompt: Prompt) -> Body:
        messages: list[Message] = []
        if prompt.system:
            messages.append({"role": "system", "content": prompt.system})
        for turn in prompt.turns:
            messages += _user(turn) if isinstance(turn, UserTurn) else [_assistant(turn)]
        body: Body = {"model": self._target.spec.name, "messages": messages}
        if self.renamed_cap:
            body["max_completion_tokens"] = self._target.max_output
        else:
            body["max_tokens"] = self._target.max_output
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
        if is_hosted(self._target.spec):
            body["prompt_cache_key"] = cache_key(prompt)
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
        return Reply(
            text=text or choice.message.refusal or "",
            calls=tuple(map(_call, calls)),
            stop="refused" if choice.message.refusal else _STOPS.get(choice.finish_reason, "done"),
            usage=split_usage(usage.prompt_tokens, output, usage.prompt_tokens_details),
            native="" if native == _Native() else msgspec.json.encode(native).decode(),
        )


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
    if turn.texts:
        # Many chat templates refuse two user messages in a row.
        messages.append({"role": "user", "content": "\n\n".join(turn.texts)})
    return messages


def _assistant(reply: Reply) -> Message:
    native = msgspec.json.decode(reply.native or "{}", type=_Native)
    calls: list[FunctionCall] = [
        {"type": "function", "id": c.id, "function": {"name": c.name, "arguments": c.arguments}}
        for c in reply.calls
    ]
    for call, extra in zip(calls, native.extra_content, strict=False):
        if extra:
            cast(Json, call)["extra_content"] = extra
    message: Json = {"role": "assistant", "content": reply.text or None, **native.reasoning}
    if calls:
        message["tool_calls"] = calls
    return cast("Message", message)
