"""Text as Markdown that shows just that text."""

import re
from collections.abc import Iterable, Sequence

from common.base.text import one_line

_MARKUP = re.compile(r"([\\`*_\[\]<>|#&~!$])")
# At the start of a line, these make a list, a rule, or a command to a forge.
_OPENING = re.compile(r"^(\d*)([-+=/]|(?<=\d)[.)](?= |$))")


def escaped(text: str) -> str:
    return _OPENING.sub(r"\1\\\2", _inline(text))


def columns(rows: Sequence[Sequence[str]]) -> str:
    """A table for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    body = [" | ".join(map(_inline, row)) for row in rows]
    lines = [" | ".join(heads), " | ".join("---" for _ in heads), *body]
    return "\n".join(f"| {line} |" for line in lines) if body else ""


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\1", one_line(text, 10_000))
