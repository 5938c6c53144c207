"""Shows a line that does not parse, with a guess at the slip behind it."""

import re
import unicodedata
from collections.abc import Iterable

from common.base.text import printable

_WIDTH = 100
_CURLY = re.compile("[\u2018\u2019\u201a\u201c-\u201e\u00ab\u00bb]")
_UNSEEN = re.compile("[\u00a0\u00ad\u2000-\u200f\u2028\u2029\u202f\u2060\u3000\ufeff\x1a]")
_CONFLICT = re.compile(r"^(<{7}|={7}|>{7})")
# Messages end up in logs and bug reports, and a key pasted without quotes does not parse.
_SECRET = re.compile(r"(?i)(?:api[-_]?key\w{0,9}\W{0,2}\s{0,9}[=:]\s{0,9}\W?|\bsk-)([\w.-]{8,})")


def explain(text: str, line: int, column: int, hints: Iterable[tuple[str, str]]) -> str:
    """A fix, then the line with a mark under the column.

    `hints` pairs a pattern with advice. It is tried on the line, with a NUL put at the column.
    """
    source = text.split("\n", line)[line - 1]
    start = max(0, column - 1 - _WIDTH * 2 // 3) if len(source) > _WIDTH else 0
    at = column - 1 - start
    shown = source[start : start + _WIDTH]
    marked = f"{shown[:at]}\0{shown[at:]}"
    if _CONFLICT.match(source):
        fix = "This is a merge conflict marker. Resolve the conflict."
    elif source.lstrip().startswith("```"):
        fix = "Remove the Markdown fence around the text."
    elif unseen := _UNSEEN.match(shown, at):
        name = unicodedata.name(unseen[0], "control").lower()
        fix = f"There is an invisible character, U+{ord(unseen[0]):04X} ({name}). Remove it."
    elif _CURLY.match(shown, at) or (_CURLY.search(shown) and shown.count('"') % 2):
        fix = 'Replace the curly quotes with straight ones (").'
    else:
        advice = (advice for pattern, advice in hints if re.search(pattern, marked))
        fix = next(advice, "Correct it at the mark.")
    hidden = _SECRET.sub(lambda key: key[0].removesuffix(key[1]) + "*" * len(key[1]), source)
    shown = printable(hidden[start : start + _WIDTH].replace("\t", " "))
    return f"{fix}\n    {shown}\n    {' ' * at}^"
