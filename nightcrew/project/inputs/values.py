"""Refuses values that TOML or JSON can spell but that a run could not store or use."""

import math
import re

from nightcrew.project.inputs.flaw import Flaw, Where, dotted, quoted

MAX_DEPTH = 32
TOO_DEEP = f"The file nests more than {MAX_DEPTH} levels deep. Check that it is the right file."

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Repeating(dict[str, object]):
    """An object that was written with one of its keys twice."""

    key: str


def check(value: object, where: Where = ()) -> None:
    if len(where) > MAX_DEPTH:
        raise Flaw(where, TOO_DEEP)
    match value:
        case str():
            if found := _UNSTORABLE.search(value):
                what = "a NUL character" if found[0] == "\0" else "half of a surrogate pair"
                raise _flaw(where, f"holds \\u{ord(found[0]):04x}, which is {what}. Remove it.")
        case Repeating():
            raise Flaw((*where, value.key), f"The key {quoted(value.key)} is set twice. Keep one.")
        case dict():
            for key, member in value.items():
                check(key, where)
                check(member, (*where, key))
        case list():
            for position, member in enumerate(value):
                check(member, (*where, position))
        case float() if not math.isfinite(value):
            raise _flaw(where, f"is {value}. Write a finite number, or leave the key out.")
        case int() if abs(value) >= 2**63:
            raise _flaw(where, "is too large a number. Write a smaller one.")
        case int() | float() | None:
            pass
        case _:
            raise _flaw(where, "reads as a date or a time. Put it in quotes.")


def _flaw(where: Where, fault: str) -> Flaw:
    return Flaw(where, f"{dotted(where) or 'A value'} {fault}")
