"""Picks a runner's options out of its arguments, and writes patterns for tests' names."""

import re
from collections.abc import Iterable, Sequence

_LONGEST_PATTERN = 100_000


def kept_options(
    arguments: Sequence[str], *, flags: str, dropped: str, operands: bool = False
) -> list[str]:
    """The options that do not match `dropped`, and with `operands` the other words too.

    An option that does not match `flags` owns the word after it. If that word is really a path,
    a probe runs more than it needs to, which is safer than an option that has lost its value.
    """
    kept: list[str] = []
    words = [word for word in arguments if word != "--"]
    while words:
        taken = [words.pop(0)]
        name, equals, _ = taken[0].strip("'\"").partition("=")
        if not name.startswith("-"):
            kept += taken if operands else []
            continue
        if not (equals or re.fullmatch(flags, name)) and words and not words[0].startswith("-"):
            taken.append(words.pop(0))
        if not re.fullmatch(dropped, name):
            kept += taken
    return kept


def literal(name: str) -> str:
    """A regular expression for just this text, in JavaScript and in Go."""
    escaped = re.sub(r"[\\^$.*+?()[\]{}|/]", r"\\\g<0>", name)
    return re.sub(r"[\x00-\x1f]", lambda control: f"\\x{ord(control[0]):02x}", escaped)


def any_of(patterns: Iterable[str]) -> str | None:
    """None if whole files must run: a pattern is empty, or there are too many for one argument."""
    distinct = dict.fromkeys(patterns)
    joined = "|".join(distinct)
    return None if "" in distinct or len(joined.encode()) > _LONGEST_PATTERN else joined


def titles(ids: Sequence[str], separator: str) -> str | None:
    """Matches the full names of `file::suite > title` tests."""
    paths = (name.partition("::")[2].split(separator) for name in ids)
    return any_of(f"(?:{separator}| )".join(map(literal, path)) for path in paths)
