"""A whole reply as the server-sent events that each API would stream for it."""

import json
from collections.abc import Iterator

from tests.loopback.script import Json

# About four tokens. Hosted APIs send one to a few in each event.
_PIECE = 16
_MOST_PIECES = 2000


def frame(event: Json | str) -> bytes:
    """Anthropic and Responses name each event after its type. A string is sent as it is."""
    if isinstance(event, str):
        return f"{event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, separators=(',', ':'))}\n\n".encode()


def of_message(message: Json, request: Json) -> Iterator[Json | str]:
    usage = message.get("usage")
    opening = message | {"content": [], "stop_reason": None, "stop_details": None}
    opening |= {"usage": usage | {"output_tokens": 1}} if usage else {}
    yield {"type": "message_start", "message": opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        empty, deltas = _block(block)
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {name: message[name] for name in ("stop_reason", "stop_sequence", "stop_details")}
    yield {"type": "message_delta", "delta": ending} | ({"usage": usage} if usage else {})
    yield {"type": "message_stop"}


def of_completion(completion: Json, request: Json) -> Iterator[Json | str]:
    (choice,) = completion["choices"]
    message = choice["message"]
    counted = (request.get("stream_options") or {}).get("include_usage")
    head = {name: completion[name] for name in ("id", "created", "model")}
    head |= {"object": "chat.completion.chunk"} | ({"usage": None} if counted else {})

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk({"role": "assistant", "content": "", "refusal": None})
    for name in ("reasoning_content", "content", "refusal"):
        yield from (chunk({name: piece}) for piece in _pieces(message.get(name) or ""))
    for index, call in enumerate(message.get("tool_calls", ())):
        function = call["function"]
        opening = call | {"index": index, "function": function | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for piece in _pieces(function["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    yield chunk({}, choice["finish_reason"])
    if counted and "usage" in completion:
        yield head | {"choices": [], "usage": completion["usage"]}
    yield "data: [DONE]"


def of_response(response: Json, request: Json) -> Iterator[Json | str]:
    for number, event in enumerate(_response_events(response)):
        yield event | {"sequence_number": number}


def _pieces(text: str) -> list[str]:
    size = max(_PIECE, len(text) // _MOST_PIECES)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _block(block: Json) -> tuple[Json, list[Json]]:
    def deltas(kind: str, name: str, text: str) -> list[Json]:
        return [{"type": f"{kind}_delta", name: piece} for piece in _pieces(text)]

    match block["type"]:
        case "thinking":
            signature = {"type": "signature_delta", "signature": block["signature"]}
            thoughts = deltas("thinking", "thinking", block["thinking"])
            return block | {"thinking": "", "signature": ""}, [*thoughts, signature]
        case "tool_use":
            first = {"type": "input_json_delta", "partial_json": ""}
            rest = deltas("input_json", "partial_json", block["input"])
            return block | {"input": {}}, [first, *rest]
        case _:
            return {"type": "text", "text": ""}, deltas("text", "text", block["text"])


def _response_events(response: Json) -> Iterator[Json]:
    begun = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield {"type": "response.created", "response": response | begun}
    yield {"type": "response.in_progress", "response": response | begun}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"])
        added = item | empty | {"status": "in_progress"} if empty else item
        yield {"type": "response.output_item.added", **at, "item": added}
        for event in _item_events(item):
            yield event | at | {"item_id": item["id"]}
        yield {"type": "response.output_item.done", **at, "item": item}
    status = response["status"] if response["status"] in ("incomplete", "failed") else "completed"
    yield {"type": f"response.{status}", "response": response}


def _item_events(item: Json) -> Iterator[Json]:
    if item["type"] == "function_call":
        name, arguments = "response.function_call_arguments", item["arguments"]
        yield from ({"type": f"{name}.delta", "delta": piece} for piece in _pieces(arguments))
        yield {"type": f"{name}.done", "name": item["name"], "arguments": arguments}
    for index, part in enumerate(item.get("content", ())):
        field = "refusal" if part["type"] == "refusal" else "text"
        name, at = f"response.{part['type']}", {"content_index": index}
        scores: Json = {"logprobs": []} if field == "text" else {}
        yield {"type": "response.content_part.added", **at, "part": part | {field: ""}}
        for piece in _pieces(part[field]):
            yield {"type": f"{name}.delta", **at, "delta": piece, **scores}
        yield {"type": f"{name}.done", **at, field: part[field], **scores}
        yield {"type": "response.content_part.done", **at, "part": part}
