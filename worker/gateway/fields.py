"""Which fields and beta features of a request reach the provider.

Every rule lists what is allowed, so a paid feature that a provider adds later is refused.
"""

from common.base.text import one_line
from common.models.settings import WireName
from common.models.wire import Json
from worker.gateway.refusal import Refusal, unbounded

_OPENAI = (
    "model stream stream_options tools tool_choice parallel_tool_calls temperature top_p "
    "top_logprobs metadata user safety_identifier prompt_cache_key"
)
_PASSED: dict[WireName, str] = {
    "anthropic": "model stream messages system tools tool_choice thinking output_config "
    "output_format context_management cache_control metadata stop_sequences temperature "
    "top_p top_k",
    "responses": f"{_OPENAI} input instructions include reasoning text",
    "chat": f"{_OPENAI} messages functions function_call reasoning_effort verbosity seed stop "
    "response_format frequency_penalty presence_penalty logit_bias logprobs top_k",
}
_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# A reply is the same without these, and the provider then keeps nothing for longer than usual.
_DROPPED = ("store", "prompt_cache_retention", "prompt_cache_options", "client_metadata")
# These may only name what a request gets without them.
_DEFAULTS: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "service_tier": ("auto", "default", "standard_only"),
    "speed": ("standard",),
    "background": (False,),
    "modalities": (["text"],),
    "truncation": ("disabled",),
}
_INNER = {
    "reasoning": ("effort", "summary", "generate_summary", "context"),
    "output_config": ("effort", "format", "task_budget"),
    "context_management": ("edits",),
}
_FREE_BETAS = (
    *("claude-code-", "interleaved-thinking-", "thinking-", "redact-thinking-", "effort-"),
    *("context-management-", "mid-conversation-", "prompt-caching-", "structured-outputs-"),
    *("advanced-tool-use-", "fine-grained-tool-streaming-", "token-efficient-tools-"),
    *("task-budgets-", "output-128k-", "per-turn-control-"),
)
_OWN_TABLE = "Turn that off in the program, or set it under options in the model's table"


def allowed_fields(wire: WireName, asked: Json, options: Json) -> Json:
    """The request without its output cap. The `options` of the model's table have the last word."""
    body, passed = {}, _PASSED[wire].split()
    for name, value in asked.items():
        if value is None or name in (*_CAPS, *_DROPPED, *options):
            continue
        if name in passed:
            body[name] = value
        elif name not in _DEFAULTS:
            raise unbounded(f"the field {one_line(name, 80)}")
        elif value not in _DEFAULTS[name]:
            remedy = [_OWN_TABLE] * (name in ("service_tier", "speed"))
            raise unbounded(f"{name} = {one_line(str(value), 80)}", *remedy)
    for name, inner in _INNER.items():
        for key, value in body.get(name, {}).items():
            if value is not None and key not in inner:
                raise unbounded(f"the field {name}.{one_line(key, 80)}")
    for edit in body.get("context_management", {}).get("edits", ()):
        if not edit["type"].startswith("clear_"):
            raise unbounded(f"the context edit {one_line(edit['type'], 80)}")
    if wire == "responses":
        body["store"] = False
    if wire == "chat" and body.get("stream"):
        body["stream_options"] = {"include_usage": True}
    return body | options


def asked_cap(asked: Json) -> int | None:
    caps = [asked[name] for name in _CAPS if asked.get(name) is not None]
    if not all(type(cap) is int and cap > 0 for cap in caps):
        raise Refusal("The cap on output tokens must be a whole number above zero.")
    return min(caps, default=None)


def free_betas(header: str) -> str:
    """Those that change no price. A request that needs another is refused by the provider."""
    names = (name.strip() for name in header.split(","))
    plain = (name for name in names if name.isascii() and name.replace("-", "").isalnum())
    return ",".join(name for name in plain if name.startswith(_FREE_BETAS))
