"""What is said to a model and what it says back, in one form for every provider.

These structs are stored in transcripts, so a change to a field is a change of format.
"""

from typing import Any, Literal

from msgspec import Struct

# An ending that nightcrew does not know is "truncated", since it is not known to be complete.
Stop = Literal["done", "truncated", "refused"]
Withheld = Literal["images", "reasoning"]


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    # JSON text as the model wrote it, which may be malformed or cut short.
    arguments: str


class Usage(Struct, frozen=True, omit_defaults=True):
    """Token counts that do not overlap: `input` leaves out what the cache read or wrote."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def all_input(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def total(self) -> int:
        return self.all_input + self.output


class Cost(Struct, frozen=True):
    tokens: int
    usd: float


class Say(Struct, frozen=True, tag="say"):
    """A user message."""

    text: str


class Reply(Struct, frozen=True, omit_defaults=True, tag="reply"):
    text: str
    calls: tuple[ToolCall, ...] = ()
    stop: Stop = "done"
    usage: Usage = Usage()
    # The wire and model that wrote this. No other is sent `native`.
    origin: str = ""
    # What the provider wants back untouched, such as signed reasoning. JSON text, so that no
    # encoding of a transcript can alter it.
    native: str = ""
    # A digest of the request that this answers. `usage` measures that request and no other, so
    # it says nothing about a conversation whose earlier part has been edited since.
    answers: str = ""
    # The provider's reason for a refusal, or its name for an unknown ending.
    reason: str = ""
    # The output cap that the request had.
    cap: int = 0
    # A digest of all that came before this reply, for a provider that binds `native` to that.
    prefix: str = ""
    # What the server would not accept in the earlier turns. It is not sent to this model again.
    withheld: tuple[Withheld, ...] = ()


class Image(Struct, frozen=True):
    media_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    base64: str
    width: int
    height: int

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class ToolResult(Struct, frozen=True, omit_defaults=True, tag="result"):
    call_id: str
    text: str
    failed: bool = False
    image: Image | None = None


Turn = Say | Reply | ToolResult


class Request(Struct, frozen=True):
    """`system`, `shared` and `tools` are the same for all tasks of a run, and so are cached."""

    system: str
    shared: str
    turns: tuple[Turn, ...]
    tools: tuple[ToolSpec, ...] = ()
