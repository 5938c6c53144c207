"""Makes text from users, commands and models fit where it is going."""

import re
from collections.abc import Callable
from typing import Any

_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_GAP = re.compile(rb"\n?\[\.\.\. ([\d,]+) bytes left out \.\.\.\]\n?")


def clip(text: str, limit: int, *, head: float = 1 / 3) -> str:
    """At most about `limit` bytes: the head and the longer tail, where errors usually are.

    The gap's count includes what an earlier cut left out of the same stretch.
    """
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    start = int(limit * head)
    end, earlier = len(data) - (limit - start), 0
    for gap in _GAP.finditer(data):
        if gap.end() > start and gap.start() < end:
            start, end = min(start, gap.start()), max(end, gap.end())
            earlier += int(gap[1].replace(b",", b"") or 0) - len(gap[0])
    marker = f"\n[... {end - start + earlier:,} bytes left out ...]\n"
    return data[:start].decode(errors="ignore") + marker + data[end:].decode(errors="ignore")


def uncoloured(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n")


def printable(text: str) -> str:
    """Text that cannot steer a terminal."""
    return _CONTROL.sub("\ufffd", uncoloured(text))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def each_text(value: Any, change: Callable[[str], str]) -> Any:
    """JSON-like values with every string in them changed, the keys too."""
    match value:
        case str():
            return change(value)
        case list() | tuple():
            return [each_text(item, change) for item in value]
        case dict():
            return {each_text(k, change): each_text(item, change) for k, item in value.items()}
        case _:
            return value


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def some(names: tuple[str, ...] | list[str], shown: int = 5) -> str:
    """The first few names, and how many more there are."""
    rest = len(names) - shown
    return ", ".join(names[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd == 0 or usd >= 0.1 else f"${usd:.4f}"


def megabytes(done: int, size: int) -> str:
    return f"{done / 1e6:,.1f} of {size / 1e6:,.1f} MB"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    return f"{minutes // 60}h{minutes % 60:02}m"
