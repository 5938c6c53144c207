"""A tool: a struct for its arguments, and the code that acts on them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, TypeVar

import msgspec

from common.domain.protocol.conversation import ToolCall, ToolSpec

A = TypeVar("A", bound=msgspec.Struct)


class ToolError(Exception):
    """Something that the model can put right. It gets the message as the tool's result."""


@dataclass(frozen=True, slots=True)
class Tool(Generic[A]):
    name: str
    # The struct's docstring is the description that the model reads.
    arguments: type[A]
    act: Callable[[A, ToolCall], Awaitable[str]]
    # A call that succeeds is the agent's answer, and ends its work.
    final: bool = False

    @property
    def spec(self) -> ToolSpec:
        return _spec(self.name, self.arguments)

    def parse(self, text: str) -> A:
        return parse(self.name, self.arguments, text)


def parse(name: str, arguments: type[A], text: str) -> A:
    try:
        return msgspec.json.decode(text or "{}", type=arguments, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ToolError(f"The arguments for {name} are not valid: {error}") from None


@cache
def _spec(name: str, arguments: type[msgspec.Struct]) -> ToolSpec:
    whole = msgspec.json.schema(arguments)

    def inline(node: Any) -> Any:
        """Local servers often cannot follow references."""
        if isinstance(node, list):
            return [inline(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            target = whole["$defs"][node["$ref"].rpartition("/")[2]]
            return inline({key: value for key, value in target.items() if key != "title"})
        typed = {"type": "string"} if "enum" in node else {}
        keywords = {key: inline(value) for key, value in node.items() if key != "default"}
        # These keys are the arguments' names, and an argument may be called like a keyword.
        if fields := node.get("properties"):
            keywords["properties"] = {name: inline(value) for name, value in fields.items()}
        return typed | keywords

    schema = inline(whole)
    return ToolSpec(name, " ".join(schema.pop("description").split()), schema)
