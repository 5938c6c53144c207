"""Turns any transcript into a prompt that the strictest provider accepts.

Speakers alternate, starting and ending with the user. Every call has one result, a valid id and
name, and an object as arguments. No message is empty. Adding turns never changes how the earlier
ones come out, which caches and token bounds both rely on.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from common.domain.protocol.conversation import Reply, Request, Say, ToolCall, ToolResult, ToolSpec

NO_REPLY = "(no reply)"
_NO_OUTPUT = "(no output)"
_NOT_RUN = "This call was not run."
_GO_ON = "Continue."

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
_SURROGATE = re.compile("[\ud800-\udfff]")


class UserTurn(Struct, frozen=True):
    results: tuple[ToolResult, ...]
    texts: tuple[str, ...]


class Prompt(Struct, frozen=True):
    system: str
    tools: tuple[ToolSpec, ...]
    turns: tuple[UserTurn | Reply, ...]


def build_prompt(request: Request, origin: str) -> Prompt:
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
    turns.append(_user_turn(heard, waiting))
    system = "\n\n".join(part for part in (request.system, request.shared) if part.strip())
    return Prompt(_sendable(system), request.tools, tuple(turns))


def claim_id(wanted: str, taken: set[str]) -> str:
    """Add the id to those taken, or a new one if it is empty or among them."""
    serial = len(taken)
    while not wanted or wanted in taken:
        wanted, serial = f"call_{serial}", serial + 1
    taken.add(wanted)
    return wanted


def encodable(text: str) -> str:
    """Lone surrogates, which undecodable file names leave in text, have no UTF-8 form."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def parse_arguments(arguments: str) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(arguments, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return None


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
        results.append(ToolResult(sent_id, text, result.failed))
    # A result whose call is no longer in the transcript is still worth reading, as plain text.
    texts = tuple(_sendable(turn.text) for turn in unclaimed if turn.text.strip())
    return UserTurn(tuple(results), texts if texts or results else (_GO_ON,))
