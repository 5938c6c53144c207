"""The server's side of OpenAI's Responses API. It stores nothing."""

from tests.loopback import streams
from tests.loopback.exchange import Asked, Kind, Output, Part, Served
from tests.loopback.openai_errors import authorise, error_body, unknown_model
from tests.loopback.rules import fields, identifier, image_part, output_cap, require, tool_part
from tests.loopback.script import Json, Refusal, Tokens

__all__ = ["PATH", "authorise", "error_body", "events", "parse", "render", "unknown_model"]

PATH = "/v1/responses"
events = streams.of_response

_OPTIONAL = (
    "instructions max_output_tokens tools tool_choice parallel_tool_calls temperature top_p "
    "stream store include metadata user reasoning text truncation prompt_cache_key service_tier"
)
_ROLES: dict[str, Kind] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}


def error_event(status: int, message: str, code: str | None) -> Json:
    code = code or ("rate_limit_exceeded" if status == 429 else "server_error")
    failed = {"status": "failed", "error": {"code": code, "message": message}, "output": []}
    return {"type": "response.failed", "response": {"object": "response", "usage": None, **failed}}


def parse(body: Json, model: Served) -> Asked:
    fields(body, "body", "model input", _OPTIONAL)
    asked = Asked()
    if "max_output_tokens" in body:
        asked.cap = output_cap(body["max_output_tokens"], "max_output_tokens", model, least=16)
    for tool in body.get("tools", []):
        asked.parts += _tool(tool, asked.parts)
    if body.get("instructions"):
        asked.parts.append(Part("system", body["instructions"]))

    items = body["input"]
    require(items, "Missing required parameter: 'input'.")
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    called: set[str] = set()
    waiting: set[str] = set()
    for index, item in enumerate(items):
        part = _item(item, f"input[{index}]", model)
        if part.kind == "reasoning":
            follows = "".join(following.get("id", "") for following in items[index + 1 : index + 2])
            orphan = f"Item '{item['id']}' was provided without its required following item."
            require(follows.startswith(("msg_", "fc_")), orphan)
        elif part.kind == "call":
            require(part.label not in called, f"Duplicate call_id {part.label}.")
            called.add(part.label)
            waiting.add(part.label)
        elif part.kind == "result":
            require(part.label in waiting, f"No tool call found for call_id {part.label}.")
            waiting.remove(part.label)
        asked.parts += [part, *_images(item, model)]
    require(not waiting, f"No tool output found for function call {sorted(waiting)}.")
    too_long = "Your input exceeds the context window of this model."
    require(asked.tokens < model.window, too_long, code="context_length_exceeded")
    return asked


def render(model: Served, output: Output, usage: Tokens, *, streamed: bool) -> Json:
    truncated = output.stop == "truncated"
    status = "incomplete" if truncated else "completed"
    items: list[Json] = []
    if output.reasoning:
        sealed = f"{model.seal(output.reasoning)}.{output.reasoning.encode().hex()}"
        reasoning = {"type": "reasoning", "id": f"rs_{output.serial}", "summary": []}
        items.append(reasoning | {"encrypted_content": sealed, "status": None})
    if output.text:
        part: Json = {"type": "output_text", "text": output.text, "annotations": []}
        if output.stop == "refused":
            part = {"type": "refusal", "refusal": output.text}
        message = {"type": "message", "id": f"msg_{output.serial}", "role": "assistant"}
        items.append(message | {"status": status, "content": [part]})
    items += [
        {
            "type": "function_call",
            "id": f"fc_{output.serial}x{index}",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": status,
        }
        for index, call in enumerate(output.calls)
    ]
    return {
        "id": f"resp_{output.serial}",
        "object": "response",
        "created_at": 0,
        "model": model.name,
        "status": output.stop_reason(status),
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if truncated else None,
        "output": items,
        "usage": {
            "input_tokens": usage.all_input,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": 0},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.total,
        },
    }


def _tool(tool: Json, earlier: list[Part]) -> list[Part]:
    match tool["type"]:
        case "namespace":
            fields(tool, "tools", "type name description tools")
            return [part for inner in tool["tools"] for part in _tool(inner, earlier)]
        case "custom":
            fields(tool, "tools", "type name", "description format")
            return [tool_part(tool, tool.get("format", {}) | {"type": "object"}, earlier)]
        case "tool_search":
            fields(tool, "tools", "type execution parameters", "description")
            return [tool_part(tool | {"name": "tool_search"}, tool["parameters"], earlier)]
        case _:
            fields(tool, "tools", "type name parameters", "description strict")
            return [tool_part(tool, tool["parameters"], earlier)]


def _item(item: Json, where: str, model: Served) -> Part:
    match item.get("type", "message"):
        case "message":
            fields(item, where, "role content", "type id status phase")
            return Part(_ROLES[item["role"]], _text(item["content"], item["role"], where))
        case "function_call":
            fields(item, where, "type call_id name arguments", "id status")
            require(item.get("id", "fc").startswith("fc"), f"{where}.id must begin with 'fc'.")
            require(0 < len(item["call_id"]) <= 64, f"{where}.call_id: 1 to 64 characters.")
            identifier(item["name"], f"{where}.name")
            return Part("call", item["name"] + item["arguments"], item["call_id"])
        case "function_call_output":
            fields(item, where, "type call_id output", "id status")
            return Part("result", _text(item["output"], "user", where), item["call_id"])
        case "reasoning":
            fields(item, where, "type id summary", "encrypted_content content")
            return Part("reasoning", _decrypt(item, model))
        case other:
            raise Refusal(f"Invalid value: '{other}' for '{where}.type'.")


def _text(content: str | list[Json], role: str, where: str) -> str:
    if isinstance(content, str):
        return content
    allowed = ("output_text", "refusal") if role == "assistant" else ("input_text",)
    parts = [part for part in content if role != "user" or part["type"] != "input_image"]
    for part in parts:
        require(part["type"] in allowed, f"{where}: Invalid value: '{part['type']}'.")
        fields(part, where, "type", "text refusal annotations logprobs prompt_cache_breakpoint")
    return "".join(part.get("text") or part["refusal"] for part in parts)


def _images(item: Json, model: Served) -> list[Part]:
    content = item.get("output") or item.get("content")
    parts = content if isinstance(content, list) else []
    images = [part for part in parts if part["type"] == "input_image"]
    for image in images:
        fields(image, "input_image", "type image_url", "detail")
    return [image_part(image["image_url"], model) for image in images]


def _decrypt(item: Json, model: Served) -> str:
    gone = f"Item with id '{item['id']}' not found. Items are not persisted when `store` is false."
    require(item.get("encrypted_content"), gone, 404)
    seal, _, hidden = item["encrypted_content"].partition(".")
    reasoning = bytes.fromhex(hidden).decode()
    unverified = f"The encrypted content for item {item['id']} could not be verified."
    require(seal == model.seal(reasoning), unverified, code="invalid_encrypted_content")
    return reasoning
