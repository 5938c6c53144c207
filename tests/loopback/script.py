"""What a test's script is shown, and what it may answer, whatever the wire."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Wire = Literal["anthropic", "chat", "responses"]
WIRES: tuple[Wire, ...] = ("anthropic", "chat", "responses")
Json = dict[str, Any]


@dataclass(frozen=True)
class Tokens:
    """Disjoint counts: `input` leaves out what the cache read or wrote."""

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


@dataclass
class Seen:
    """An accepted request. `usage` and `usd` are filled in once the script has answered."""

    model: str
    wire: Wire
    system: str
    prompt: str
    text: str
    last: str
    step: int
    tools: list[str]
    results: list[str]
    max_output: int
    body: Json = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    images: list[bytes] = field(repr=False, default_factory=list)
    usage: Tokens = Tokens()
    usd: float = 0.0
    # Half of an interrupted answer has been sent.
    half_sent: bool = False


@dataclass
class Refusal(Exception):
    """A request that the real API would refuse."""

    message: str
    status: int = 400
    code: str | None = None


@dataclass(frozen=True)
class Call:
    name: str
    arguments: str
    # None lets the server choose. Only Chat Completions can leave an id empty.
    id: str | None = None


@dataclass(frozen=True)
class Answer:
    text: str = ""
    calls: tuple[Call, ...] = ()
    refused: bool = False
    cut_short: bool = False
    output_tokens: int = 0
    reports_usage: bool = True
    thinking_tokens: int = 0
    # Anthropic's name for the policy behind a refusal.
    category: str | None = None
    ending: str | None = None
    interruption: "Fault | None" = None
    seconds: float = 0.0

    def truncated(self) -> "Answer":
        """Stop half-way through the last call, or else the text, as if at the output cap."""
        return replace(self, cut_short=True)

    def costing(self, output_tokens: int) -> "Answer":
        """Bill that many output tokens: never fewer than it holds, nor more than the cap."""
        return replace(self, output_tokens=output_tokens)

    def without_usage(self) -> "Answer":
        return replace(self, reports_usage=False)

    def after_thinking(self, tokens: int) -> "Answer":
        """Spend that much of the cap first, on reasoning that is not shown."""
        return replace(self, thinking_tokens=tokens)

    def ended_by(self, reason: str) -> "Answer":
        """Give this as the stop reason, finish reason or status. "" gives none."""
        return replace(self, ending=reason)

    def interrupted(self, fault: "Fault") -> "Answer":
        """Stream the first half, and then hang, cut the connection or send an error event.

        With status 200 the stream just ends. The call is billed at its whole cap.
        """
        return replace(self, interruption=fault)

    def over(self, seconds: float) -> "Answer":
        """Spread the events of the stream evenly over that time."""
        return replace(self, seconds=seconds)


@dataclass(frozen=True)
class Fault:
    """An error status, or with `hang` or `cut` a call that is billed in full and never answered.

    `body` replaces the wire's error body, and may go with status 200. In a stream that hangs,
    it is sent again and again, as a keep-alive is.
    """

    status: int = 500
    retry_after: float | str | None = None
    message: str = "The server had an error while processing your request."
    code: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: str | None = None
    hang: bool = False
    cut: bool = False


Script = Callable[[Seen], Answer | Fault]


def say(text: str) -> Answer:
    return Answer(text)


def refuse(text: str = "I can't help with that.", category: str | None = None) -> Answer:
    """With a category, Anthropic's wire gives the text as the explanation and has no content."""
    return Answer(text, refused=True, category=category)


def call(name: str, /, **arguments: object) -> Answer:
    return raw_call(name, json.dumps(arguments, ensure_ascii=False))


def raw_call(name: str, arguments: str, *, id: str | None = None) -> Answer:
    """Unstreamed, Anthropic's wire carries only objects: malformed arguments arrive as `{}`."""
    return Answer(calls=(Call(name, arguments, id),))


def calls(*answers: Answer) -> Answer:
    """Several calls in one reply, and the text of any `say` among them."""
    return Answer(
        "".join(answer.text for answer in answers),
        tuple(one for answer in answers for one in answer.calls),
    )


def steps(*answers: Answer | Fault) -> Script:
    """A script that answers by `Seen.step`, and repeats its last answer."""
    return lambda seen: answers[min(seen.step, len(answers) - 1)]
