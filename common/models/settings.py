"""What a `[models.X]` table implies, worked out with no SDK loaded."""

import os
from typing import Literal
from urllib.parse import urlsplit

from common.base.errors import NightcrewError
from common.domain.mission.mission import ModelSpec

WireName = Literal["anthropic", "responses", "chat"]

_HOSTED_KEYS = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}

# Each of these could make a call cost more than was reserved for it, or its reply unreadable.
_RESERVED_OPTIONS = {
    "set max_output instead": (
        "max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict num_predict"
    ),
    "set name instead": "model models fallbacks",
    "nightcrew writes the whole prompt": (
        "messages input system instructions prompt tools functions mcp_servers container "
        "web_search_options previous_response_id conversation context_management truncation"
    ),
    "a call asks for one whole reply": "n n_cmpl best_of stream stream_options background",
    "nightcrew decides what the provider keeps": "store include prompt_cache_options",
    'its only value is { type = "ephemeral" }': "cache_control",
}
# Responses knows none of these.
_CHAT_OPTIONS = (
    "reasoning_effort verbosity response_format seed stop frequency_penalty presence_penalty "
    "logit_bias logprobs"
)
# The five-minute cache. Writing to a longer one costs more than is reserved.
SHORT_CACHE = {"type": "ephemeral"}


def wire_name(spec: ModelSpec) -> WireName:
    if spec.provider == "anthropic":
        return "anthropic"
    if spec.api or not spec.base_url:
        return spec.api or "responses"
    # OpenAI's newer models take tools only on Responses.
    wants_chat = not is_hosted(spec) or any(name in spec.options for name in _CHAT_OPTIONS.split())
    return "chat" if wants_chat else "responses"


def is_hosted(spec: ModelSpec) -> bool:
    """For an "openai" model: whether the server is OpenAI's own."""
    return spec.base_url is None or f".{host(spec)}".endswith(".api.openai.com")


def is_claude(spec: ModelSpec) -> bool:
    return spec.provider == "anthropic" or "claude" in spec.name.lower()


def marks_cache(spec: ModelSpec) -> bool:
    """Whether Chat Completions gets the breakpoints without which Claude caches nothing."""
    return wire_name(spec) == "chat" and (is_claude(spec) or "cache_control" in spec.options)


def thinking_budget(spec: ModelSpec) -> int:
    """Anthropic refuses an output cap that is not above this."""
    match spec.options:
        case {"thinking": {"budget_tokens": int(tokens)}}:
            return max(tokens, 0)
        case _:
            return 0


def key_variable(spec: ModelSpec) -> str | None:
    """The environment variable that holds the key. A `base_url` gets no key unless it names one."""
    return spec.api_key_env or (None if spec.base_url else _HOSTED_KEYS[spec.provider])


def read_key(spec: ModelSpec) -> str | None:
    variable = key_variable(spec)
    if variable is None:
        return None
    key = os.environ.get(variable, "").strip()
    if not key:
        raise NightcrewError(
            f"Model {spec.name} needs an API key, and {variable} is not set. Export {variable}."
        )
    if not (key.isascii() and key.isprintable()):
        raise NightcrewError(
            f"{variable} holds characters that no API key has. Export it again with the key alone."
        )
    return key


def check_options(spec: ModelSpec) -> None:
    """Refuse a table that no call could be made, or safely paid for, with."""
    options = dict(spec.options)
    if options.get("cache_control") == SHORT_CACHE:
        del options["cache_control"]
    for advice, names in _RESERVED_OPTIONS.items():
        for name in names.split():
            if name in options:
                raise NightcrewError(
                    f"The options of model {spec.name} may not set {name}: {advice}."
                )
    if spec.base_url and not host(spec):
        raise NightcrewError(
            f"The base_url of model {spec.name} is not an HTTP address. "
            'Write it like "http://127.0.0.1:8080/v1".'
        )


def host(spec: ModelSpec) -> str | None:
    """The host of a well-formed `base_url`."""
    try:
        url = urlsplit(spec.base_url or "")
        return url.hostname if url.scheme in ("http", "https") and url.port != 0 else None
    except ValueError:
        return None
