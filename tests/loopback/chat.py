"""The server's side of Chat Completions, as strict as OpenAI and the local servers together."""

from tests.loopback import streams
from tests.loopback.exchange import Asked, Kind, Output, Part, Served, parse_object
from tests.loopback.openai_errors import authorise, error_body, unknown_model
from tests.loopback.rules import fields, identifier, image_part, output_cap, require, tool_part
from tests.loopback.script import Json, Tokens

__all__ = ["PATH", "authorise", "error_body", "events", "parse", "render", "unknown_model"]

PATH = "/v1/chat/completions"
events = streams.of_completion
# What Google accepts on a call that another model made.
_NO_SIGNATURE = "skip_thought_signature_validator"

_OPTIONAL = (
    "max_tokens max_completion_tokens tools tool_choice parallel_tool_calls temperature top_p "
    "seed stop n stream store metadata user reasoning_effort verbosity response_format "
    "frequency_penalty presence_penalty prompt_cache_key service_tier stream_options"
)


def error_event(status: int, message: str, code: str | None) -> Json:
    """As OpenRouter sends it."""
    choice = {"index": 0, "delta": {"content": ""}, "finish_reason": "error"}
    return {"error": {"code": code or status, "message": message}, "choices": [choice]}


def parse(body: Json, model: Served) -> Asked:
    fields(body, "body", "model messages", _OPTIONAL + _marks(model))
    require(
        body.get("stream") or "stream_options" not in body,
        "The 'stream_options' parameter is only allowed when 'stream' is enabled.",
    )
    thinks = model.reasoning and body.get("reasoning_effort") != "none"
    require(
        not (model.vendor == "openai" and thinks and body.get("tools")),
        f"Function tools with reasoning_effort are not supported for {model.name} in {PATH}. "
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    )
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
            asked.parts += _content("result", message["content"], where, model, call_id)
        else:
            fields(message, where, "role content", "name")
            opens = index == 0 and role in ("system", "developer")
            require(role == "user" or opens, f"{where}: Unexpected role '{role}'.")
            asked.parts += _content("system" if opens else "user", message["content"], where, model)
    require(not waiting, unanswered)
    marks = sum(part.breakpoint for part in asked.parts) + ("cache_control" in body)
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")

    wanted = asked.tokens + (asked.cap or 1)
    require(
        wanted <= model.window or model.vendor != "gemini",
        f"The input token count ({asked.tokens}) exceeds the maximum number of tokens allowed "
        f"({model.window}).",
    )
    require(
        wanted <= model.window,
        f"This model's maximum context length is {model.window} tokens. However, you requested "
        f"{wanted} tokens. Please reduce the length of the messages or completion.",
        code="context_length_exceeded",
    )
    return asked


def render(model: Served, output: Output, usage: Tokens, *, streamed: bool) -> Json:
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
        if model.vendor == "gemini":
            signature = {"thought_signature": model.seal(output.calls[0].name)}
            message["tool_calls"][0]["extra_content"] = {"google": signature}
    usual = "length" if output.stop == "truncated" else "tool_calls" if output.calls else "stop"
    finish = output.stop_reason(usual)
    written = {"cache_write_tokens": usage.cache_write} if model.vendor == "openrouter" else {}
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
            "prompt_tokens_details": {"cached_tokens": usage.cache_read} | written,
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
    return output_cap(body[given[0]], given[0], model) if heeded else None


def _marks(model: Served) -> str:
    return " cache_control" * (model.vendor == "openrouter")


def _content(kind: Kind, content: object, where: str, model: Served, label: str = "") -> list[Part]:
    if not isinstance(content, list):
        require(isinstance(content, str), f"Invalid value for '{where}.content': not a string.")
        return [Part(kind, str(content), label)]
    parts = []
    for one in content:
        fields(one, f"{where}.content", f"type {one['type']}", _marks(model))
        marked = "cache_control" in one
        if one["type"] == "image_url":
            require(kind == "user", f"{where}: Image URLs are only allowed for the role 'user'.")
            parts.append(image_part(one["image_url"]["url"], model, breakpoint=marked))
        else:
            parts.append(Part(kind, one["text"], label, marked))
    return parts


def _assistant(message: Json, where: str, model: Served) -> list[Part]:
    reasons = model.reasoning or model.vendor == "deepseek"
    optional = "content tool_calls refusal name" + " reasoning_content" * reasons
    fields(message, where, "role", optional)
    require(message.get("tool_calls") != [], f"Invalid '{where}.tool_calls': empty array.")
    calls = message.get("tool_calls", [])
    require(message.get("content") or calls, f"{where}: 'content' or 'tool_calls' is required.")
    require(
        model.vendor != "deepseek" or "reasoning_content" in message,
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )
    if calls and model.vendor == "gemini":
        signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        require(signature, "Function call is missing a thought_signature in functionCall parts.")
        valid = (_NO_SIGNATURE, model.seal(calls[0]["function"]["name"]))
        require(signature in valid, "Corrupted thought signature.")
    parts = []
    if message.get("reasoning_content"):
        parts.append(Part("reasoning", message["reasoning_content"]))
    if message.get("content"):
        parts += _content("assistant", message["content"], where, model)
    for call in calls:
        extra = "extra_content" * (model.vendor == "gemini")
        fields(call, f"{where}.tool_calls", "id type function", extra)
        fields(call["function"], f"{where}.tool_calls.function", "name arguments")
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        require(0 < len(call["id"]) <= 40, f"Invalid '{where}.tool_calls.id': 1 to 40 characters.")
        require(all(part.label != call["id"] for part in parts), f"{where}: Duplicate call id.")
        identifier(name, f"{where}.tool_calls.function.name")
        require(parse_object(arguments) is not None, f"{where}: Failed to parse call arguments.")
        parts.append(Part("call", name + arguments, call["id"]))
    return parts
