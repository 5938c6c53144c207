"""Turns any transcript into a prompt that the strictest provider accepts.

Speakers alternate, starting and ending with the user. Every call has one result, a valid id and
name, and an object as arguments. No message is empty. Adding turns never changes how the earlier
ones come out, which caches and token bounds both rely on, unless the server has refused those.
"""

import re
from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from common.domain.protocol.conversation import (
    Image,
    Reply,
    Request,
    Say,
    ToolCall,
    ToolResult,
    ToolSpec,
    Withheld,
)

NO_REPLY = "(no reply)"
_NO_OUTPUT = "(no output)"
_NOT_RUN = "This call was not run."
_NO_IMAGE = "[The image is left out, since this model's server refused it. Do without it.]"
_GO_ON = "Continue."

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")


class UserTurn(Struct, frozen=True):
    results: tuple[ToolResult, ...]
    texts: tuple[str, ...]


class Prompt(Struct, frozen=True):
    system: str
    tools: tuple[ToolSpec, ...]
    turns: tuple[UserTurn | Reply, ...]
    # A digest of all this, if the provider binds its reasoning to it.
    prefix: str = ""

    @property
    def images(self) -> list[Image]:
        heard = (turn for turn in self.turns if isinstance(turn, UserTurn))
        return [result.image for turn in heard for result in turn.results if result.image]

    @property
    def cache_key(self) -> str:
        """The same for all requests that share a prefix, so that they are routed to its cache."""
        shared = msgspec.json.encode((self.system, self.tools))
        return f"nightcrew-{blake2b(shared, digest_size=12).hexdigest()}"

    def is_breakpoint(self, index: int) -> bool:
        """Whether Anthropic's cache is to keep the prompt up to this turn of the user's.

        That is the last, and the one with which the previous request ended, since the server
        looks back only twenty blocks for that by itself.
        """
        return index >= len(self.turns) - 3


def build_prompt(
    request: Request, origin: str, withheld: Sequence[Withheld] = (), *, binds: bool = False
) -> Prompt:
    """With `binds`, the provider takes reasoning back only after the prompt that led to it."""
    turns: list[UserTurn | Reply] = []
    used_ids: set[str] = set()
    # The latest reply's calls, as the id in the transcript and the id that is sent.
    waiting: list[tuple[str, str]] = []
    heard: list[Say | ToolResult] = []
    for turn in request.turns:
        if not isinstance(turn, Reply):
            heard.append(turn)
            continue
        reply = _resendable(turn, origin, used_ids)
        turns += [_user_turn(heard, waiting), reply]
        waiting = [(old.id, new.id) for old, new in zip(turn.calls, reply.calls, strict=True)]
        heard = []
        if reply.withheld:
            turns[:-1] = [_without(earlier, reply.withheld) for earlier in turns[:-1]]
    turns.append(_user_turn(heard, waiting))
    system = "\n\n".join(part for part in (request.system, request.shared) if part.strip())
    if withheld:
        turns = [_without(turn, withheld) for turn in turns]
    prompt = Prompt(_sendable(system), request.tools, tuple(turns))
    return _without_unbound_reasoning(prompt) if binds else prompt


def claim_id(wanted: str, taken: set[str]) -> str:
    """Add the id to those taken, or a new one if it is empty or among them."""
    serial = len(taken)
    while not wanted or wanted in taken:
        wanted, serial = f"call_{serial}", serial + 1
    taken.add(wanted)
    return wanted


def encodable(text: str) -> str:
    """Lone surrogates, which undecodable file names leave in text, have no UTF-8 form."""
    if text.isascii():
        return text
    # This also joins the halves of a pair that came in two events of a stream.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def parse_arguments(arguments: str) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return None


def _without(turn: UserTurn | Reply, withheld: Sequence[Withheld]) -> UserTurn | Reply:
    if isinstance(turn, Reply):
        return replace(turn, native="") if "reasoning" in withheld else turn
    if "images" not in withheld:
        return turn
    results = (
        replace(result, text=f"{result.text}\n{_NO_IMAGE}", image=None) if result.image else result
        for result in turn.results
    )
    return UserTurn(tuple(results), turn.texts)


def _without_unbound_reasoning(prompt: Prompt) -> Prompt:
    """An edit of the goal, or an upgrade of the tools, changes what came before every reply."""
    digest = blake2b(msgspec.json.encode((prompt.system, prompt.tools)), digest_size=8)
    turns = []
    for turn in prompt.turns:
        moved = isinstance(turn, Reply) and turn.native and turn.prefix != digest.hexdigest()
        turns.append(_without(turn, ["reasoning"]) if moved else turn)
        digest.update(msgspec.json.encode(turns[-1]))
    return replace(prompt, turns=tuple(turns), prefix=digest.hexdigest())


def _sendable(text: str) -> str:
    # Servers written in C end a string at its first NUL.
    return encodable(text).replace("\0", "\ufffd")


def _resendable(reply: Reply, origin: str, used_ids: set[str]) -> Reply:
    own = reply.origin == origin
    calls = []
    for call in reply.calls:
        call_id = claim_id(call.id if own or _PORTABLE_ID.fullmatch(call.id) else "", used_ids)
        name = _NOT_IN_NAME.sub("_", call.name)[:64] or "unnamed"
        # Chat templates parse earlier arguments, and fail the request if they cannot.
        arguments = encodable(call.arguments)
        calls.append(ToolCall(call_id, name, arguments if parse_arguments(arguments) else "{}"))
    text = _sendable(reply.text) if reply.text.strip() else "" if calls else NO_REPLY
    if own:
        return replace(reply, text=text, calls=tuple(calls))
    return Reply(text, tuple(calls))


def _user_turn(heard: Sequence[Say | ToolResult], waiting: Sequence[tuple[str, str]]) -> UserTurn:
    unclaimed = list(heard)
    results = []
    for stored_id, sent_id in waiting:
        answers = (t for t in unclaimed if isinstance(t, ToolResult) and t.call_id == stored_id)
        if (result := next(answers, None)) is None:
            results.append(ToolResult(sent_id, _NOT_RUN, failed=True))
            continue
        unclaimed.remove(result)
        text = _sendable(result.text) if result.text.strip() else _NO_OUTPUT
        results.append(ToolResult(sent_id, text, result.failed, result.image))
    # A result whose call is no longer in the transcript is still worth reading, as plain text.
    texts = tuple(_sendable(turn.text) for turn in unclaimed if turn.text.strip())
    return UserTurn(tuple(results), texts if texts or results else (_GO_ON,))
