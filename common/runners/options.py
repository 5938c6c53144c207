"""Picks a runner's options out of its arguments, and writes patterns for tests' names."""

import re
from collections.abc import Sequence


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


def titles(ids: Sequence[str], separator: str) -> str | None:
    """Matches the full names of `file::suite > title` tests. None if a whole file is wanted."""
    names = dict.fromkeys(name.partition("::")[2] for name in ids)
    if "" in names:
        return None
    return "|".join(f"(?:{separator}| )".join(map(literal, n.split(separator))) for n in names)
