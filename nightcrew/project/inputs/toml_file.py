"""Reads a TOML file into a checked value, and gives a flaw in it its line."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from nightcrew.project.inputs import text_file, toml_text, values
from nightcrew.project.inputs.flaw import Flaw

T = TypeVar("T")

MAX_BYTES = 1 << 20


def load(path: Path, what: str, build: Callable[[dict[str, Any]], T]) -> T:
    """`what` is a noun for messages. `build` raises a `Flaw` for what it cannot take."""
    text = text_file.read(path, what, MAX_BYTES)
    document = toml_text.parse(path, text)
    try:
        values.check(document)
        return build(document)
    except Flaw as flaw:
        raise text_file.error(path, toml_text.line_of(text, flaw.where), flaw.message) from None
