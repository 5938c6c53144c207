"""What each protocol supplies: a request body for a prompt, and a reading of the response.

Bodies are built as the SDKs' own parameter types, so mypy checks them against each API. Responses
are read into small structs, which unlike the SDKs' classes refuse a body of the wrong shape.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Reply, Usage
from common.models.prompt import Prompt

Json = dict[str, Any]


@dataclass(frozen=True)
class WireTarget:
    """The model that a wire writes its requests for."""

    spec: ModelSpec
    max_output: int


class Wire(Protocol):
    path: str
    # The most tokens that the provider spends on explaining tool use to the model.
    tool_preamble: int

    def write(self, prompt: Prompt) -> Mapping[str, object]: ...

    def read(self, body: Json) -> Reply:
        """Raises `msgspec.ValidationError` if the body is no reply. Missing usage is `Usage()`."""


def split_usage(all_input: int | None, output: int | None, details: Json | None) -> Usage:
    """Make OpenAI's counts disjoint: its input figure includes the cached tokens."""
    if not all_input or output is None:
        return Usage()
    details = details or {}
    read = min(max(details.get("cached_tokens") or 0, 0), all_input)
    written = min(max(details.get("cache_write_tokens") or 0, 0), all_input - read)
    return Usage(all_input - read - written, output, read, written)
