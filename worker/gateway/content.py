"""Checks a request's tools and messages, and says how many tokens each can have at most.

No token is shorter than a byte. So bytes bound all that the request holds itself, and whatever
the provider would fetch, look up or run is refused.
"""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import msgspec

from common.base.text import one_line
from common.domain.protocol.conversation import Image
from common.models.bound import image_bound
from common.models.settings import SHORT_CACHE, WireName
from common.models.wire import Json
from worker.gateway.refusal import unbounded

# Allowances for what providers and chat templates add: to a request, to each part of it, and for
# a tool whose description the provider supplies.
_PER_REQUEST, _PER_PART, _PER_KNOWN_TOOL = 1280, 32, 2048
# Providers scale an image down, so the bound on one of any size is that on a very large one.
_LARGEST_IMAGE = Image("image/png", "", 10_000, 10_000)

_OWN_TOOLS = ("function", "custom")
# The provider describes these, and the program runs them.
_KNOWN_TOOLS = ("bash_2", "text_editor_2", "memory_2", "local_shell", "apply_patch")
_CHOICES = (*_OWN_TOOLS, "auto", "any", "none", "tool", "allowed_tools", "apply_patch")
_REASONING = ("thinking", "redacted_thinking", "reasoning")
_IMAGES = ("image", "input_image", "image_url")
_PLAIN = (
    *("message", "text", "input_text", "output_text", "refusal", "summary_text", "reasoning_text"),
    *("tool_use", "tool_result", "tool_addition", "tool_removal", "additional_tools"),
    *("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"),
    *("local_shell_call", "local_shell_call_output", "apply_patch_call", "apply_patch_call_output"),
    *("tool_search_call", "tool_search_output"),
)


@dataclass(slots=True)
class Piece:
    """All that comes before the messages, or one message."""

    # Stands for this piece and those before it, wherever their cache breakpoints are.
    digest: str = ""
    tokens: int = 0
    # Its blocks of reasoning, which may stand for more tokens than they have bytes.
    thoughts: int = 0


def pieces(wire: WireName, body: Json, model: str) -> list[Piece]:
    """Edits `body` where that makes it boundable. Raises `Refusal` where nothing would."""
    name = "input" if wire == "responses" else "messages"
    messages = body[name] if isinstance(body[name], list) else [{"content": body[name]}]
    reader = _Reader(image_bound(_LARGEST_IMAGE, model))
    head = reader.head({key: value for key, value in body.items() if key != name})
    if "cache_control" in body:
        body["cache_control"] = SHORT_CACHE
    return [head, *map(reader.message, messages)]


class _Reader:
    def __init__(self, per_image: int) -> None:
        self._per_image, self._hash = per_image, blake2b(digest_size=16)
        self._piece, self._largest_tool = Piece(), 0
        self._marked: list[Json] = []

    def head(self, fields: Json) -> Piece:
        self._piece.tokens += _PER_REQUEST
        self._tools(fields.get("tools", []))
        self._parts(fields.get("system"))
        self._parts(fields.get("instructions"))
        choice = fields.get("tool_choice")
        if isinstance(choice, dict) and choice.get("type") not in _CHOICES:
            raise unbounded(f"the provider's own tool {one_line(str(choice.get('type')), 80)}")
        return self._finish(fields)

    def message(self, message: Json) -> Piece:
        if message.get("audio"):
            raise unbounded("audio")
        # Such an item would be looked up on the server.
        if message.get("id") and not (message.get("type") or message.get("role")):
            raise unbounded("content of the type item_reference")
        self._piece.thoughts += bool(message.get("reasoning_details"))
        self._part(message, message.get("type") or "message")
        return self._finish(message)

    def _finish(self, value: Json) -> Piece:
        piece, self._piece = self._piece, Piece()
        self._hash.update(encoded := msgspec.json.encode(value))
        piece.digest, piece.tokens = self._hash.hexdigest(), piece.tokens + len(encoded)
        # A longer stay in the cache costs more than is reserved.
        while self._marked:
            self._marked.pop()["cache_control"] = SHORT_CACHE
        return piece

    def _enter(self, part: Json) -> None:
        self._piece.tokens += _PER_PART
        if part.pop("cache_control", None):
            self._marked.append(part)

    def _tools(self, tools: list[Json]) -> None:
        for tool in tools:
            self._enter(tool)
            kind, size = tool.get("type") or "custom", len(msgspec.json.encode(tool))
            if kind == "namespace":
                self._tools(tool["tools"])
            elif kind in _OWN_TOOLS:
                if "function" in tool:
                    self._enter(tool["function"])
            elif kind.startswith(_KNOWN_TOOLS) or (kind, tool.get("execution")) == (
                "tool_search",
                "client",
            ):
                self._piece.tokens += _PER_KNOWN_TOOL
                size += _PER_KNOWN_TOOL
            else:
                raise unbounded(f"the provider's own tool {one_line(kind, 80)}")
            self._largest_tool = max(self._largest_tool, size)

    def _parts(self, parts: Any) -> None:
        for part in (
            [parts] if isinstance(parts, dict) else parts if isinstance(parts, list) else ()
        ):
            self._part(part, part["type"])

    def _part(self, part: Json, kind: str) -> None:
        self._enter(part)
        if kind in _IMAGES:
            self._image(part, kind)
        elif kind in _REASONING:
            self._piece.thoughts += 1
            if kind == "reasoning" and not part.get("encrypted_content"):
                part.pop("id", None)
        elif kind == "tool_reference":
            # The provider puts the tool's description in its place.
            self._piece.tokens += self._largest_tool
        elif kind not in _PLAIN and (kind, part.get("source", {}).get("type")) != (
            "document",
            "text",
        ):
            raise unbounded(f"content of the type {one_line(kind, 80)}")
        self._tools(part.get("tools") or [])
        for call in part.get("tool_calls") or ():
            self._enter(call)
        for name in ("content", "output", "tool"):
            self._parts(part.get(name))

    def _image(self, part: Json, kind: str) -> None:
        if kind == "image":
            data = part["source"]["data"] if part["source"]["type"] == "base64" else None
        else:
            image = part if kind == "input_image" else part["image_url"]
            url = image.get("image_url" if kind == "input_image" else "url") or ""
            data = url if url.startswith("data:image/") and not image.get("file_id") else None
            # With any other detail, newer models do not scale an image down.
            image["detail"] = "low" if image.get("detail") == "low" else "high"
        if data is None:
            raise unbounded("an image that the provider would fetch", "Send its data instead")
        self._piece.tokens += self._per_image - len(data)
