"""The server's side of Chat Completions, as strict as OpenAI and the local servers together."""

from tests.loopback.cache import automatic
from tests.loopback.exchange import Asked, Output, Part, Served, parse_object
from tests.loopback.openai_errors import authorise, error_body, unknown_model
from tests.loopback.rules import fields, identifier, output_cap, require, tool_part
from tests.loopback.script import Json, Tokens

__all__ = ["PATH", "authorise", "error_body", "look_up", "parse", "render", "unknown_model"]

PATH = "/v1/chat/completions"
look_up = automatic

_OPTIONAL = (
    "max_tokens max_completion_tokens tools tool_choice parallel_tool_calls temperature top_p "
    "seed stop n stream store metadata user reasoning_effort verbosity response_format "
    "frequency_penalty presence_penalty prompt_cache_key service_tier"
)


def parse(body: Json, model: Served) -> Asked:
    fields(body, "body", "model messages", _OPTIONAL)
    asked = Asked(cap=_cap(body, model))
    require(body.get("tools") != [], "Invalid 'tools': empty array.")
    for tool in body.get("tools", []):
        fields(tool, "tools", "type function")
        function = tool["function"]
        fields(function, "tools.function", "name parameters", "description strict")
        asked.parts.append(tool_part(function, function["parameters"], asked.parts))

    require(body["messages"], "Invalid 'messages': empty array.")
    unanswered = "An assistant message with 'tool_calls' must be followed by tool messages."
    waiting: set[str] = set()
    previous = None
    for index, message in enumerate(body["messages"]):
        where, role = f"messages[{index}]", message["role"]
        require(role == "tool" or not waiting, unanswered)
        require(role == "tool" or role != previous, "Conversation roles must alternate.")
        previous = role
        if role == "assistant":
            parts = _assistant(message, where, model)
            waiting = {part.label for part in parts if part.kind == "call"}
            asked.parts += parts
        elif role == "tool":
            fields(message, where, "role content tool_call_id")
            call_id = message["tool_call_id"]
            require(call_id in waiting, f"{where}: 'tool' must respond to preceding 'tool_calls'.")
            waiting.remove(call_id)
            asked.parts.append(Part("result", _text(message["content"], where), call_id))
        else:
            fields(message, where, "role content", "name")
            opens = index == 0 and role in ("system", "developer")
            require(role == "user" or opens, f"{where}: Unexpected role '{role}'.")
            asked.parts.append(
                Part("system" if opens else "user", _text(message["content"], where))
            )
    require(not waiting, unanswered)

    wanted = asked.tokens + (asked.cap or 1)
    require(
        wanted <= model.window,
        f"This model's maximum context length is {model.window} tokens. However, you requested "
        f"{wanted} tokens. Please reduce the length of the messages or completion.",
        code="context_length_exceeded",
    )
    return asked


def render(model: Served, output: Output, usage: Tokens) -> Json:
    refused = output.stop == "refused"
    message: Json = {
        "role": "assistant",
        "content": None if refused else output.text or None,
        "refusal": output.text if refused else None,
    }
    if output.reasoning:
        message["reasoning_content"] = output.reasoning
    if output.calls:
        message["tool_calls"] = [
            {"type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            | ({"id": call.id} if call.id else {})
            for call in output.calls
        ]
    finish = "length" if output.stop == "truncated" else "tool_calls" if output.calls else "stop"
    return {
        "id": f"chatcmpl-{output.serial}",
        "object": "chat.completion",
        "created": 0,
        "model": model.name,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage.all_input,
            "completion_tokens": usage.output,
            "total_tokens": usage.total,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        },
    }


def _cap(body: Json, model: Served) -> int | None:
    given = [name for name in ("max_tokens", "max_completion_tokens") if name in body]
    require(len(given) < 2, "Setting 'max_tokens' and 'max_completion_tokens' is not allowed.")
    require(
        model.cap_field != "max_completion_tokens" or "max_tokens" not in given,
        "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead.",
        code="unsupported_parameter",
    )
    heeded = given and model.cap_field in (None, given[0])
    return output_cap(body[given[0]], given[0]) if heeded else None


def _text(content: object, where: str) -> str:
    if isinstance(content, list):
        return "".join(part["text"] for part in content)
    require(isinstance(content, str), f"Invalid value for '{where}.content': expected a string.")
    return str(content)


def _assistant(message: Json, where: str, model: Served) -> list[Part]:
    optional = "content tool_calls refusal name" + " reasoning_content" * model.reasoning
    fields(message, where, "role", optional)
    require(message.get("tool_calls") != [], f"Invalid '{where}.tool_calls': empty array.")
    calls = message.get("tool_calls", [])
    require(message.get("content") or calls, f"{where}: 'content' or 'tool_calls' is required.")
    parts = []
    if "reasoning_content" in message:
        parts.append(Part("reasoning", message["reasoning_content"]))
    if message.get("content"):
        parts.append(Part("assistant", _text(message["content"], where)))
    for call in calls:
        fields(call, f"{where}.tool_calls", "id type function")
        fields(call["function"], f"{where}.tool_calls.function", "name arguments")
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        require(0 < len(call["id"]) <= 40, f"Invalid '{where}.tool_calls.id': 1 to 40 characters.")
        require(all(part.label != call["id"] for part in parts), f"{where}: Duplicate call id.")
        identifier(name, f"{where}.tool_calls.function.name")
        require(parse_object(arguments) is not None, f"{where}: Failed to parse call arguments.")
        parts.append(Part("call", name + arguments, call["id"]))
    return parts
