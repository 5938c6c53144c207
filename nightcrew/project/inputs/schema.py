"""Fits parsed values to a struct, and says in plain words where they do not fit.

msgspec would refuse the same values, but in its own terms and with no suggestion.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec
from msgspec import inspect as shape

from nightcrew.project.inputs.flaw import Flaw, Where, dotted, nearest, quoted

T = TypeVar("T")


@dataclass(frozen=True)
class Dialect:
    """How to speak of one kind of file."""

    # What the file's format calls a set of keys, with its article.
    table: str
    # How to write a key, by its name or its dotted name.
    examples: Mapping[str, str] = field(default_factory=dict)
    # The key meant by a word that is no misspelling of it.
    synonyms: Mapping[str, str] = field(default_factory=dict)


def convert(value: object, kind: type[T], dialect: Dialect, where: Where = ()) -> T:
    root = shape.type_info(kind)
    fitting = _Fitting(root, dialect)
    fitted = fitting.fit(value, root, where)
    # A key is often missing because it is misspelt or misplaced, so any other flaw comes first.
    if fitting.missing:
        raise fitting.missing
    try:
        return msgspec.convert(fitted, kind)
    except msgspec.ValidationError as cause:
        raise Flaw(where, f"{cause}. Correct that value.") from None


class _Fitting:
    def __init__(self, root: shape.Type, dialect: Dialect) -> None:
        self._root = root
        self._dialect = dialect
        self.missing: Flaw | None = None

    def fit(self, value: object, kind: shape.Type, where: Where) -> object:
        match kind, value:
            case shape.StrType(), str():
                if kind.min_length and not value.strip():
                    raise self._flaw(where, "is blank. Fill it in.")
                return value
            case shape.StructType(), dict():
                return self._struct(value, kind, where)
            case shape.VarTupleType(), list():
                return [self.fit(v, kind.item_type, (*where, n)) for n, v in enumerate(value)]
            case shape.VarTupleType(), _ if _suits(value, kind.item_type):
                return [self.fit(value, kind.item_type, where)]
            case shape.DictType(), dict():
                return {k: self.fit(v, kind.value_type, (*where, k)) for k, v in value.items()}
            case shape.UnionType(), _:
                members = [m for m in kind.types if not isinstance(m, shape.NoneType)]
                suited = next((m for m in members if _suits(value, m)), members[0])
                if len(members) > 1 and not _suits(value, suited):
                    wanted = ", or ".join(map(self._wanted, members))
                    raise self._flaw(where, f"must be {wanted}, not {self._found(value)}.")
                return self.fit(value, suited, where)
            case shape.IntType() | shape.FloatType(), int() | float() if _suits(value, kind):
                if kind.ge is not None and value < kind.ge:
                    raise self._flaw(where, f"is {value}. Make it at least {kind.ge}.")
                if kind.le is not None and value > kind.le:
                    raise self._flaw(where, f"is {value}. Make it at most {kind.le}.")
                return int(value) if isinstance(kind, shape.IntType) else value
            case _:
                if not _suits(value, kind):
                    raise self._flaw(where, self._mismatch(value, kind))
                return value

    def _struct(
        self, given: dict[str, object], kind: shape.StructType, where: Where
    ) -> dict[str, object]:
        fields = {member.encode_name: member for member in kind.fields}
        fitted = {}
        for key, value in given.items():
            if key not in fields:
                self._unknown(key, given, kind, where)
            elif value is not None:
                fitted[key] = self.fit(value, fields[key].type, (*where, key))
        for key, member in fields.items():
            if member.required and key not in fitted and not self.missing:
                self.missing = self._flaw((*where, key), "is missing. Add it.")
        return fitted

    def _unknown(
        self, key: str, given: dict[str, object], kind: shape.StructType, where: Where
    ) -> None:
        known = [member.encode_name for member in kind.fields]
        if not kind.forbid_unknown_fields:
            # Any extra key is welcome, except one whose value would otherwise be lost.
            if near := nearest(key, (name for name in known if name not in given), cutoff=0.9):
                raise Flaw((*where, key), f"Unknown key {quoted(key)}. Did you mean {near}?")
            return
        homes: dict[str, list[str]] = {}
        for table, name in _keys(self._root, ""):
            homes.setdefault(name, []).append(table)
        meant = self._dialect.synonyms.get(key.lower(), key)
        here = nearest(meant, known)
        anywhere = nearest(meant, homes, cutoff=0.8)
        if anywhere and anywhere not in known and not nearest(meant, known, cutoff=0.8):
            places = [
                f"under [{table}]" if table else "at the top of the file, above the first [table]"
                for table in homes[anywhere]
            ]
            subject = "It" if anywhere == key else f"Did you mean {anywhere}? That"
            fix = f"{subject} belongs {' or '.join(places)}."
        elif here:
            fix = f"Did you mean {here}?"
        else:
            fix = f"The keys here are {', '.join(known)}."
        inside = f" in [{dotted(where)}]" if dotted(where) else ""
        raise Flaw((*where, key), f"Unknown key {quoted(key)}{inside}. {fix}")

    def _mismatch(self, value: object, kind: shape.Type) -> str:
        if isinstance(kind, shape.LiteralType) and isinstance(value, str):
            near = nearest(value, map(str, kind.values))
            guess = f" Did you mean {quoted(near)}?" if near else ""
            return f"must be {self._wanted(kind)}, not {quoted(value)}.{guess}"
        fault = f"must be {self._wanted(kind)}, not {self._found(value)}."
        bare = isinstance(kind, shape.IntType | shape.FloatType | shape.BoolType)
        if bare and isinstance(value, str) and re.fullmatch(r"[\d.]+|true|false", value):
            return f"{fault} Remove the quotes."
        return fault

    def _wanted(self, kind: shape.Type) -> str:
        match kind:
            case shape.StrType():
                return "text in quotes"
            case shape.IntType():
                return "a whole number"
            case shape.FloatType():
                return "a number"
            case shape.BoolType():
                return "true or false"
            case shape.LiteralType():
                return "one of " + ", ".join(quoted(str(choice)) for choice in kind.values)
            case shape.VarTupleType(item_type=shape.StructType()):
                return f"{self._dialect.table} or a list of them"
            case shape.VarTupleType():
                return 'a list of text, like ["a", "b"]'
            case _:
                return self._dialect.table

    def _found(self, value: object) -> str:
        """Text is not repeated, as it may be a secret."""
        match value:
            case None:
                return "null"
            case bool():
                return str(value).lower()
            case int() | float():
                return f"the number {value}"
            case str():
                return "text in quotes"
            case list():
                return "a list"
            case _:
                return self._dialect.table

    def _flaw(self, where: Where, fault: str) -> Flaw:
        name, examples = dotted(where), self._dialect.examples
        example = examples.get(name) or examples.get(name.rpartition(".")[2])
        if not name:
            name = "It"
        elif isinstance(where[-1], int):
            name = f"Each item of {name}" if fault.startswith("must") else f"An item of {name}"
        return Flaw(where, f"{name} {fault}" + (f" For example: {example}" if example else ""))


def _suits(value: object, kind: shape.Type) -> bool:
    """Whether the value is of the right sort, whatever it holds."""
    match kind:
        case shape.StrType():
            return isinstance(value, str)
        case shape.BoolType():
            return isinstance(value, bool)
        case shape.IntType():
            # 5e6 is a natural way to write a number of tokens.
            return type(value) is int or (
                isinstance(value, float) and value.is_integer() and abs(value) < 2**63
            )
        case shape.FloatType():
            return type(value) in (int, float)
        case shape.LiteralType():
            return value in kind.values
        case shape.VarTupleType():
            return isinstance(value, list)
        case shape.StructType() | shape.DictType():
            return isinstance(value, dict)
        case shape.UnionType():
            return any(_suits(value, member) for member in kind.types)
        case _:
            return isinstance(kind, shape.AnyType)


def _keys(kind: shape.Type, table: str) -> Iterator[tuple[str, str]]:
    """Every key of the schema, after the table that it belongs in."""
    match kind:
        case shape.StructType():
            for member in kind.fields:
                yield table, member.encode_name
                yield from _keys(member.type, f"{table}.{member.encode_name}".lstrip("."))
        case shape.VarTupleType():
            yield from _keys(kind.item_type, table)
        case shape.DictType():
            yield from _keys(kind.value_type, f"{table}.NAME")
        case shape.UnionType():
            for option in kind.types:
                yield from _keys(option, table)
        case _:
            return
