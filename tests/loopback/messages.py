"""The server's side of Anthropic's Messages API."""

import json
from collections.abc import Mapping

from tests.loopback import streams
from tests.loopback.exchange import Asked, Kind, Output, Part, Served, digest, parse_object
from tests.loopback.rules import fields, identifier, image_part, output_cap, require, tool_part
from tests.loopback.script import Json, Refusal, Tokens

PATH = "/v1/messages"
events = streams.of_message

_OPTIONAL = (
    "system tools tool_choice thinking output_config metadata stop_sequences stream "
    "service_tier speed inference_geo context_management temperature cache_control"
)
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def authorise(headers: Mapping[str, str], key: str) -> None:
    right = headers.get("x-api-key") == key or headers.get("authorization") == f"Bearer {key}"
    require(right, "invalid x-api-key", 401)
    require("anthropic-version" in headers, "anthropic-version: header is required")


def unknown_model(name: str) -> Refusal:
    return Refusal(f"model: {name}", 404)


def error_body(status: int, message: str, code: str | None) -> Json:
    error: Json = {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}
    if code:
        error["details"] = {"error_code": code}
    return {"type": "error", "error": error, "request_id": "req_loopback"}


def error_event(status: int, message: str, code: str | None) -> Json:
    return error_body(status, message, code)


def parse(body: Json, model: Served) -> Asked:
    fields(body, "body", "model max_tokens messages", _OPTIONAL)
    asked = Asked(cap=output_cap(body["max_tokens"], "max_tokens", model))
    thinking = body.get("thinking", {}).get("budget_tokens", 0)
    require(thinking < asked.cap, "`max_tokens` must be greater than `thinking.budget_tokens`.")
    for tool in body.get("tools", []):
        fields(
            tool,
            "tools",
            "name input_schema",
            "description cache_control type strict defer_loading",
        )
        asked.parts.append(tool_part(tool, tool["input_schema"], asked.parts))
    asked.parts += [_text(block, "system") for block in _blocks(body.get("system", []))]

    messages = body["messages"]
    require(messages, "messages: at least one message is required")
    last = next(message for message in reversed(messages) if message["role"] != "system")
    require(last["role"] == "user", "The conversation must end with a user message.")
    waiting: set[str] = set()
    for index, message in enumerate(messages):
        where = f"messages.{index}"
        fields(message, where, "role content")
        if message["role"] == "system" and index:
            asked.parts += [_text(block, "system") for block in _blocks(message["content"])]
            continue
        require(message["role"] in ("user", "assistant"), f"{where}: Unexpected role")
        blocks = _blocks(message["content"])
        require(blocks, f"{where}: all messages must have non-empty content")
        if message["role"] == "user":
            parts = [part for block in blocks for part in _user_block(block, where, waiting, model)]
        else:
            parts = [_assistant_block(block, where, model, asked.parts) for block in blocks]
            require(parts[-1].kind != "reasoning", f"{where}: The final block cannot be `thinking`")
        require(not waiting, _unanswered(where, waiting))
        waiting = {part.label for part in parts if part.kind == "call"}
        asked.parts += parts

    ids = [part.label for part in asked.parts if part.kind == "call"]
    require(len(ids) == len(set(ids)), "messages: `tool_use` ids must be unique")
    marks = sum(part.breakpoint for part in asked.parts)
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
    too_long = f"prompt is too long: {asked.tokens} tokens > {model.window} maximum"
    require(asked.tokens < model.window, too_long)
    return asked


def render(model: Served, output: Output, usage: Tokens, *, streamed: bool) -> Json:
    """For a stream, a call's input is left as the text that the model wrote."""
    content: list[Json] = []
    if output.reasoning:
        signature = f"{model.seal(output.reasoning)}.{output.prefix}"
        content.append({"type": "thinking", "thinking": output.reasoning, "signature": signature})
    details = {"type": "refusal", "category": output.category, "explanation": output.text}
    if output.text and not output.category:
        content.append({"type": "text", "text": output.text, "citations": None})
    for call in output.calls:
        given = call.arguments if streamed else parse_object(call.arguments) or {}
        content.append({"type": "tool_use", "id": call.id, "name": call.name, "input": given})
    done = "tool_use" if output.calls else "end_turn"
    usual = {"done": done, "truncated": "max_tokens", "refused": "refusal"}[output.stop]
    return {
        "id": f"msg_{output.serial}",
        "type": "message",
        "role": "assistant",
        "model": model.name,
        "content": content,
        "stop_reason": output.stop_reason(usual),
        "stop_details": details if output.category else None,
        "stop_sequence": None,
        "usage": {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_write,
        },
    }


def _unanswered(where: str, ids: set[str]) -> str:
    return f"{where}: `tool_use` ids were found without `tool_result` blocks after: {sorted(ids)}"


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(block: Json, kind: Kind) -> Part:
    fields(block, f"{kind}.text", "type text", "cache_control citations")
    require(block["text"].strip(), f"{kind}: text content blocks must contain non-whitespace text")
    return Part(kind, block["text"], breakpoint="cache_control" in block)


def _user_block(block: Json, where: str, waiting: set[str], model: Served) -> list[Part]:
    if block["type"] != "tool_result":
        require(not waiting, _unanswered(where, waiting))
        return [_image(block, model) if block["type"] == "image" else _text(block, "user")]
    fields(block, where, "type tool_use_id", "content is_error cache_control")
    call_id = block["tool_use_id"]
    require(call_id in waiting, f"{where}: unexpected `tool_use_id` in `tool_result`: {call_id}")
    waiting.remove(call_id)
    inner = _blocks(block.get("content") or [])
    text = "".join(_text(one, "result").text for one in inner if one["type"] != "image")
    require(text or not block.get("is_error"), f"{where}: content cannot be empty if `is_error`")
    images = [_image(one, model) for one in inner if one["type"] == "image"]
    return [*images, Part("result", text, call_id, "cache_control" in block)]


def _image(block: Json, model: Served) -> Part:
    fields(block, "image", "type source", "cache_control")
    fields(source := block["source"], "image.source", "type media_type data")
    url = f"data:{source['media_type']};{source['type']},{source['data']}"
    return image_part(url, model, breakpoint="cache_control" in block)


def _assistant_block(block: Json, where: str, model: Served, before: list[Part]) -> Part:
    match block["type"]:
        case "thinking":
            fields(block, where, "type thinking signature")
            seal, _, prefix = block["signature"].partition(".")
            invalid = f"{where}: Invalid `signature` in `thinking` block."
            require(seal == model.seal(block["thinking"]), invalid)
            moved = f"{invalid} The block is bound to a different conversation."
            require(prefix == digest(before), moved)
            return Part("reasoning", block["thinking"])
        case "tool_use":
            fields(block, where, "type id name input", "cache_control caller")
            identifier(block["id"], f"{where}.tool_use.id")
            identifier(block["name"], f"{where}.tool_use.name")
            require(isinstance(block["input"], dict), f"{where}: input should be a dictionary")
            text = block["name"] + json.dumps(block["input"], ensure_ascii=False)
            return Part("call", text, block["id"], "cache_control" in block)
        case _:
            return _text(block, "assistant")
