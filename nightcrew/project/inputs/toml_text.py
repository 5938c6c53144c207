"""Reads a TOML file into a checked value, and finds the line that a value came from."""

import json
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from nightcrew.project.inputs import syntax, text_file, values
from nightcrew.project.inputs.flaw import Flaw, Where
from nightcrew.project.inputs.text_file import error
from nightcrew.project.inputs.values import MAX_DEPTH, TOO_DEEP

T = TypeVar("T")

MAX_BYTES = 1 << 20

# A closing quote is optional, so that text which does not parse is still read in one pass.
_TOKEN = re.compile(
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?'''
    r"""|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?"""
    r"""|#[^\n]*|[\[\]{}=,.\n]|[^\s\[\]{}=,.#"']+""",
    re.DOTALL,
)
_POSITION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")
_HINTS = (
    (r"^\s*\x00(;|//)", "Start a comment with #."),
    (r"^\s*\x00\{", "This looks like JSON. Write key = value lines."),
    (r"^\s*[\w-]+\s*\x00:", "Write key = value, with an equals sign."),
    (r"\\.?\x00|\x00\\", "Double each backslash, or put the text in 'single quotes'."),
    (r"=\s*\x00(?i:true|false|yes|no|on|off)\s*(#|$)", "Write true or false, in lower case."),
    (r"=\s*\d+\x00,\d", "Write a number with no commas, and a point before decimals."),
    (r"=\s*\x00\$\d", "Write the number without the dollar sign."),
    (r"=\s*\x00\s*(#|$)", "Give the key a value, or remove it."),
    (r"\x00,\s*$", "Remove the comma."),
    (r"=\s*[\w.]*\x00[^\"'\[{]", 'Put text in "quotes".'),
    (r'^[^"]*"[^"]*\x00$', 'Close the quote. Text of several lines goes in """triple quotes""".'),
    (
        r"=\s*\".*\"\s*\x00",
        "For quotes inside text, write \\\" or put the text in 'single quotes'.",
    ),
    (r"^\s*\x00[\w\"'\[]", "Check for a missing comma or ] at the end of the line above."),
)


def load(path: Path, what: str, build: Callable[[dict[str, Any]], T]) -> T:
    """`what` is a noun for messages. `build` raises a `Flaw` for what it cannot take."""
    text = text_file.read(path, what, MAX_BYTES)
    document = parse(path, text)
    try:
        values.check(document)
        return build(document)
    except Flaw as flaw:
        raise error(path, line_of(text, flaw.where), flaw.message) from None


def parse(path: Path, text: str) -> dict[str, Any]:
    _refuse_depth(path, text)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as cause:
        raise _malformed(path, text, str(cause)) from None
    except ValueError:
        raise error(path, None, "A number has thousands of digits. Write a smaller one.") from None


def literal(value: str) -> str:
    """A string as TOML writes it."""
    return json.dumps(value, ensure_ascii=False)


def line_of(text: str, where: Where) -> int | None:
    """The line of the value, else of the closest table around it. `text` must be valid."""
    offsets = _Offsets(text).found
    while where and where not in offsets:
        # One `[worker]` table, or one string, stands for a list of one.
        plain = tuple(key for key in where if key != 0)
        where = plain if plain in offsets else where[:-1]
    return text.count("\n", 0, offsets[where]) + 1 if where else None


def _refuse_depth(path: Path, text: str) -> None:
    """tomllib recurses into brackets, and takes quadratic time over a long dotted key."""
    brackets = dots = 0
    for token in _TOKEN.finditer(text):
        brackets += (token[0] in "[{") - (token[0] in "]}" and brackets > 0)
        dots = 0 if token[0] in "=,\n" else dots + (token[0] == ".")
        if max(brackets, dots) > MAX_DEPTH:
            raise error(path, text.count("\n", 0, token.start()) + 1, TOO_DEEP)


def _malformed(path: Path, text: str, report: str) -> Exception:
    position = _POSITION.search(report)
    cause = _POSITION.sub("", report)[:200]
    if position and position[1]:
        line, column = int(position[1]), int(position[2])
    else:
        offset = _left_open(text)
        line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    hints: tuple[tuple[str, str], ...] = _HINTS
    if cause.startswith(("Cannot declare", "Cannot overwrite", "Cannot mutate", "Duplicate")):
        hints = (
            (r"^\s*\[+\s*worker\W*$", "For a ladder, head every rung with [[worker]]."),
            ("", "This is already set above. Keep one of the two."),
        )
    elif not (position and position[1]):
        hints = ((r"\x00[\"'\[{]", "Close the quote or bracket that opens here."), *hints)
    advice = syntax.explain(text, line, column, hints)
    return error(path, line, f"This is not valid TOML: {cause}. {advice}")


def _left_open(text: str) -> int:
    """Where the quote or bracket opens that the text never closes, else the text's end."""
    opened: list[int] = []
    for token in _TOKEN.finditer(text):
        quote = token[0][:3] if token[0][:3] in ('"""', "'''") else token[0][0]
        if quote[0] in "\"'" and not token[0].removeprefix(quote).endswith(quote):
            return token.start()
        if token[0] in "[{":
            opened.append(token.start())
        elif token[0] in "]}":
            del opened[-1:]
    return opened[-1] if opened else len(text.rstrip())


class _Offsets:
    """Where each key and list member first appears, which tomllib does not tell."""

    def __init__(self, text: str) -> None:
        self.found: dict[Where, int] = {}
        self._rest = [t for t in _TOKEN.finditer(text + "\n") if t[0][0] != "#"][::-1]
        self._last_of: dict[Where, int] = {}
        table: Where = ()
        while self._rest:
            if self._skip("["):
                table = self._header()
            elif not self._skip("\n"):
                self._pair(table)

    def _skip(self, marks: str) -> bool:
        return self._rest[-1][0] in marks and bool(self._rest.pop())

    def _note(self, where: Where) -> Where:
        self.found.setdefault(where, self._rest[-1].start())
        return where

    def _key(self, where: Where) -> Where:
        while True:
            if where in self._last_of:
                where = (*where, self._last_of[where])
            (name,) = tomllib.loads(f"{self._rest.pop()[0]} = 0")
            where = self._note((*where, name))
            if not self._skip("."):
                return where

    def _header(self) -> Where:
        repeated = self._skip("[")
        where = self._key(())
        if repeated:
            self._last_of[where] = self._last_of.get(where, -1) + 1
            where = self._note((*where, self._last_of[where]))
        while self._skip("]"):
            pass
        return where

    def _pair(self, table: Where) -> None:
        where = self._key(table)
        self._skip("=")
        self._value(where)

    def _value(self, where: Where) -> None:
        if self._skip("{"):
            while not self._skip("}"):
                if not (self._skip(",") or self._skip("\n")):
                    self._pair(where)
        elif self._skip("["):
            position = 0
            while not self._skip("]"):
                if self._skip(","):
                    position += 1
                elif not self._skip("\n"):
                    self._value(self._note((*where, position)))
        else:
            while self._rest[-1][0] not in ",]}\n":
                self._rest.pop()
