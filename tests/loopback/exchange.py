"""A request and its reply between the wires and the provider, and how their tokens are counted."""

import base64
import hashlib
import json
import struct
from dataclasses import dataclass, field, replace
from typing import Literal

from tests.loopback.script import Answer, Call, Json, Script, Tokens

BYTES_PER_TOKEN = 4
_FRAMING_TOKENS = 3

Kind = Literal["tool", "system", "user", "result", "assistant", "call", "reasoning", "image"]
CapField = Literal["max_tokens", "max_completion_tokens"]
Streaming = Literal["streams", "ignores", "refuses", "uncounted"]
Vendor = Literal["openai", "openrouter", "gemini", "deepseek"]


@dataclass(frozen=True)
class Served:
    """A model on offer. Prices are USD per million tokens."""

    name: str
    script: Script
    window: int
    price: tuple[float, float]
    reasoning: bool
    cache_minimum: int
    cap_field: CapField | None
    streaming: Streaming
    most_output: int | None
    vision: bool
    vendor: Vendor | None

    @property
    def cache_prices(self) -> tuple[float, float]:
        """To read and to write. Only caches with breakpoints report writes."""
        return self.price[0] / 10, self.price[0] * 1.25

    def usd(self, usage: Tokens) -> float:
        read, write = self.cache_prices
        fresh = usage.input * self.price[0] + usage.output * self.price[1]
        return (fresh + usage.cache_read * read + usage.cache_write * write) / 1e6

    def seal(self, reasoning: str) -> str:
        return hashlib.sha256(f"{self.name}\n{reasoning}".encode()).hexdigest()


@dataclass(frozen=True)
class Part:
    kind: Kind
    text: str
    # A tool's name or a call's id.
    label: str = ""
    breakpoint: bool = False

    @property
    def tokens(self) -> int:
        if self.kind != "image":
            return count(self.text) + _FRAMING_TOKENS
        # Anthropic's rule: a token for each square of 28 pixels, after scaling down.
        width, height = struct.unpack(">II", base64.b64decode(self.text[:32])[16:])
        return min(-(-width // 28) * -(-height // 28), 4784) + _FRAMING_TOKENS


@dataclass
class Asked:
    parts: list[Part] = field(default_factory=list)
    # None if the request set no cap that this server heeds.
    cap: int | None = None

    @property
    def tokens(self) -> int:
        return sum(part.tokens for part in self.parts)


@dataclass(frozen=True)
class Output:
    serial: int
    reasoning: str
    text: str
    calls: tuple[Call, ...]
    stop: Literal["done", "truncated", "refused"]
    tokens: int
    category: str | None
    ending: str | None
    # Stands for the prompt, to which Anthropic binds the reasoning.
    prefix: str

    def stop_reason(self, usual: str) -> str | None:
        return usual if self.ending is None else self.ending or None


def digest(parts: list[Part]) -> str:
    """Where the cache's breakpoints are makes no difference."""
    told = [(part.kind, part.label, part.text) for part in parts]
    return hashlib.sha256(repr(told).encode()).hexdigest()[:16]


def count(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // BYTES_PER_TOKEN)


def parse_object(arguments: str) -> Json | None:
    try:
        parsed = json.loads(arguments)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def generate(answer: Answer, serial: int, reasoning: str, cap: int, prefix: str) -> Output:
    """Spend the cap on reasoning, text and calls in that order, and stop where it runs out."""
    left = max(cap - answer.thinking_tokens, 0)
    truncated = answer.cut_short or not left

    def spend(text: str, *, halve: bool = False) -> str:
        nonlocal left, truncated
        if halve:
            text = text[: len(text) // 2]
        if count(text) > left:
            truncated = True
            text = text.encode(errors="replace")[: left * BYTES_PER_TOKEN].decode(errors="ignore")
        left -= count(text)
        return text

    reasoning = spend(reasoning)
    text = spend(answer.text, halve=answer.cut_short and not answer.calls)
    made = []
    for index, one in enumerate(answer.calls):
        if spend(one.name) != one.name:
            break
        halve = answer.cut_short and index == len(answer.calls) - 1
        call_id = f"call_{serial}x{index}" if one.id is None else one.id
        made.append(replace(one, arguments=spend(one.arguments, halve=halve), id=call_id))
    tokens = min(max(cap - left, answer.output_tokens, 1), cap)
    stop = "refused" if answer.refused else "truncated" if truncated else "done"
    return Output(
        serial, reasoning, text, tuple(made), stop, tokens, answer.category, answer.ending, prefix
    )
