"""Plants one small fault in a change, on a line that the change itself wrote."""

import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate
from random import Random
from typing import NamedTuple

from common.base.text import one_line
from common.domain.mission.task import Change
from common.git import plain
from common.git.cache import Cache
from common.git.objects import TreeEntry
from common.git.trees import TreeEdit, edited

_SWAPS = {
    " == ": " != ",
    " != ": " == ",
    " === ": " !== ",
    " !== ": " === ",
    " < ": " >= ",
    " > ": " <= ",
    " <= ": " > ",
    " >= ": " < ",
    " and ": " or ",
    " or ": " and ",
    " && ": " || ",
    " || ": " && ",
    " + ": " - ",
    " - ": " + ",
    " not ": " ",
    "True": "False",
    "False": "True",
    "true": "false",
    "false": "true",
}
_OPERAND = re.compile(
    "|".join(rf"\b{word}\b" if word.isalpha() else re.escape(word) for word in _SWAPS)
    + r"|(?<![\w.])[1-9]?\d(?![\w.])"
)
# A fault in a comment or a message may be no fault at all.
_NOT_CODE = re.compile(
    r"(?s:\"\"\".*?\"\"\"|'''.*?'''|/\*.*?\*/|`.*?`)|(#|//).*"
    r'|"(\\.|[^"\\\n])*"?'
    r"|'(\\.|[^'\\\n])*'?"
)
_PROSE = (".md", ".rst", ".txt")
_MOST_LINES = 5000


class Planted(NamedTuple):
    change: Change
    fault: str


class _Spot(NamedTuple):
    edit: TreeEdit
    lines: list[str]
    number: int
    # What the line becomes. Empty if it is lost.
    faulty: str


def plant(cache: Cache, change: Change, random: Random) -> Planted | None:
    """A wrong operator or constant if there is a place for one, and otherwise a lost line."""
    spots = [spot for edit in cache.edits(change) for spot in _spots(cache, edit)]
    if not spots:
        return None
    edit, lines, number, faulty = random.choice([s for s in spots if s.faulty] or spots)
    objects, text = cache.objects, "".join([*lines[:number], faulty, *lines[number + 1 :]])
    assert edit.new
    broken = TreeEntry(edit.new.mode, objects.write("blob", text.encode()))
    tree = edited(objects, objects.tree_of(change.commit), [TreeEdit(edit.path, edit.new, broken)])
    if tree == objects.tree_of(change.base):
        return None
    # With the same author and message, the commit itself gives nothing away.
    rest = objects.read(bytes.fromhex(change.commit)).partition(b"\n")[2]
    commit = objects.write("commit", f"tree {tree.hex()}\n".encode() + rest).hex()
    cache.mark_complete(commit)
    became = f"became `{one_line(faulty, 100)}`" if faulty else "was left out"
    where = f"{one_line(os.fsdecode(edit.path))}:{number + 1}"
    return Planted(
        Change(change.base, commit), f"{where}: `{one_line(lines[number], 100)}` {became}"
    )


def _spots(cache: Cache, edit: TreeEdit) -> Iterator[_Spot]:
    old, new = (_lines(cache, entry) for entry in (edit.old, edit.new))
    prose = os.fsdecode(edit.path).endswith(_PROSE)
    text = "".join(new)
    blanked = text if prose else _NOT_CODE.sub(lambda found: "\0" * len(found[0]), text)
    starts = [0, *accumulate(map(len, new))]
    for what, _, _, start, end in SequenceMatcher(None, old, new).get_opcodes():
        for number in range(start, end) if what != "equal" else ():
            line, code = new[number], blanked[starts[number] : starts[number + 1]]
            if re.search(r"\w", code):
                yield _Spot(edit, new, number, "")
            for found in () if prose else _OPERAND.finditer(code):
                other = _SWAPS.get(found[0]) or str(int(found[0]) + 1)
                yield _Spot(edit, new, number, line[: found.start()] + other + line[found.end() :])


def _lines(cache: Cache, entry: TreeEntry | None) -> list[str]:
    if not (entry and plain.is_file(entry)):
        return []
    try:
        lines = cache.objects.read(entry.sha).decode().splitlines(keepends=True)
    except UnicodeDecodeError:
        return []
    return lines if len(lines) <= _MOST_LINES else []
