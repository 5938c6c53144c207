"""What each protocol supplies: a request body for a prompt, and a reading of the response.

Bodies are built as the SDKs' own parameter types, so mypy checks them against each API. Responses
are read into small structs, which unlike the SDKs' classes refuse a body of the wrong shape.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from msgspec.structs import replace

from common.domain.protocol.conversation import Reply, Stop, Usage
from common.models.dialect import Form
from common.models.prompt import Prompt

Json = dict[str, Any]

_FAILED = ("error", "failed", "cancelled", "abort", "in_progress", "queued", "insufficient_system")


class Unfinished(Exception):
    """The server sent what it had of a reply, and no sign that the model had finished it."""

    def __init__(self, ending: str | None, usage: Usage) -> None:
        super().__init__(
            f"ended its reply with “{ending}”" if ending else "gave no end of its reply"
        )
        self.usage = usage


class Wire(Protocol):
    path: str
    # The most tokens that the provider spends on explaining tool use to the model.
    tool_preamble: int

    def write(self, prompt: Prompt, form: Form) -> Mapping[str, object]: ...

    def read(self, body: Json) -> Reply:
        """Raises `Unfinished`, or `msgspec.ValidationError` if the body is no reply.

        Missing usage is `Usage()`.
        """


def with_ending(reply: Reply, ending: str | None, stops: Mapping[str, Stop]) -> Reply:
    """A reply is done only if the server says so in a word that is known to mean that."""
    word = (ending or "").partition(":")[0].lower()[:100]
    if stop := stops.get(word):
        return replace(reply, stop=stop, reason=reply.reason or word * (stop == "refused"))
    # Lax servers name no ending for calls. The model is asked again after those in any case.
    if not word and reply.calls:
        return reply
    if not word or word.startswith(_FAILED):
        raise Unfinished(word, reply.usage)
    return replace(reply, stop="truncated", reason=word)


def split_usage(all_input: int | None, output: int | None, details: Json | None) -> Usage:
    """Make OpenAI's counts disjoint: its input figure includes the cached tokens."""
    if not all_input or output is None:
        return Usage()
    details = details or {}
    read = min(max(details.get("cached_tokens") or 0, 0), all_input)
    # The second name is LiteLLM's.
    written = details.get("cache_write_tokens") or details.get("cache_creation_tokens") or 0
    written = min(max(written, 0), all_input - read)
    return Usage(all_input - read - written, output, read, written)
