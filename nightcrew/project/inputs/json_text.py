"""Parses JSON, and finds the line that a value came from."""

import json
import re
from collections import Counter
from pathlib import Path

from nightcrew.project.inputs import syntax
from nightcrew.project.inputs.flaw import Where
from nightcrew.project.inputs.text_file import error
from nightcrew.project.inputs.values import TOO_DEEP, Repeating

# A parsed value takes far more memory than the two or three bytes that can spell it.
MAX_VALUES = 5_000_000

_FILLER = re.compile(r"[\s,:]*")
_HINTS = (
    (r"\x00(//|/\*|#)", "JSON has no comments. Remove this one."),
    (r"\x00'", 'Use "double quotes".'),
    (r"\x00(True|False|None|TRUE|FALSE)\b", "Write true, false or null, in lower case."),
    (r"\x00\\|\\\x00", "Double each backslash, and separate folders with /."),
    (r"(^|[{,])\s*\x00\w+\s*:", 'Put the key in "double quotes".'),
    (r":\s*\x00\w", 'Put text in "double quotes".'),
)
_FIXES = {
    "Expecting ',' delimiter": 'Add the comma or bracket missing before here; in text, write \\".',
    "Extra data": "Put all the entries in one list: [{...}, {...}].",
    "Invalid control character": "Close the quote, or write a line break as \\n and a tab as \\t.",
    "Unterminated string": "Close the quote.",
}


def parse(path: Path, text: str) -> object:
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise error(path, None, f"The file holds over {MAX_VALUES:,} values. Split it.")
    try:
        return json.loads(text, object_pairs_hook=_object)
    except json.JSONDecodeError as cause:
        raise _malformed(path, text, cause) from None
    except RecursionError:
        raise error(path, None, TOO_DEEP) from None
    except ValueError:
        raise error(path, None, "A number has thousands of digits. Write a smaller one.") from None


def line_of(text: str, where: Where) -> int:
    """The line of the value, else of the closest one around it. `text` must be valid."""
    offset = _past_filler(text, 0)
    for key in where:
        if text[offset] not in "[{" or (member := _member(text, offset, key)) is None:
            break
        offset = member
    return text.count("\n", 0, offset) + 1


def _member(text: str, opening: int, wanted: str | int) -> int | None:
    """Where a member of the list or object starts. Of a repeated key, the last."""
    decode = json.JSONDecoder().raw_decode
    offset, position, found = _past_filler(text, opening + 1), 0, None
    while text[offset] not in "]}":
        if text[opening] == "{":
            key, offset = decode(text, offset)
            offset = _past_filler(text, offset)
            found = offset if key == wanted else found
        elif position == wanted:
            return offset
        offset, position = _past_filler(text, decode(text, offset)[1]), position + 1
    return found


def _past_filler(text: str, offset: int) -> int:
    filler = _FILLER.match(text, offset)
    return filler.end() if filler else offset


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    # Refused later, by a walk that knows where the object is.
    repeating = Repeating(members)
    ((repeating.key, _),) = Counter(key for key, _ in pairs).most_common(1)
    return repeating


def _malformed(path: Path, text: str, cause: json.JSONDecodeError) -> Exception:
    report = re.sub(r"( starting)? at$", "", cause.msg)
    offset, before = cause.pos, text[: cause.pos].rstrip()
    hints = [*_HINTS, *([("", _FIXES[report])] if report in _FIXES else [])]
    if not text[offset:].strip():
        offset, hints = len(before), [("", "The file ends too soon. Close what is still open.")]
    elif "trailing comma" in report or (before.endswith(",") and text[offset] in "]}"):
        offset = offset if text[offset] == "," else len(before) - 1
        hints = [("", "Remove the comma after the last item.")]
    line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
    advice = syntax.explain(text, line, column, hints)
    return error(path, line, f"This is not valid JSON at column {column}: {report}. {advice}")
