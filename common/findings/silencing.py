"""Finds a change that hides findings, with a comment in the code or with the tool's settings."""

import fnmatch
import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

_MARKER = re.compile(
    r"#\s*(?:(?:ruff|flake8)\s*:\s*)?noqa|#\s*(?:(?:type|pyright|ty|pyre)\s*:\s*ignore"
    r"|(?:ruff|pylint|rubocop)\s*:\s*(?:disable|ignore|file-ignore|skip-file|todo)[\w-]*"
    r"|(?:mypy|pyright)\s*:|(?:ruff\s*:\s*)?isort\s*:\s*(?:skip\w*|off)|pyre-(?:ignore|fixme)[\w-]*"
    r"|nosec|shellcheck\s+disable|pragma\s+(?:warning\s+disable|\w+\s+diagnostic\s+ignored))"
    r"|@ts-(?:ignore|nocheck|expect-error)|(?:eslint|oxlint|stylelint)-disable[\w-]*"
    r"|/\*\s*(?:eslint|globals?|exported)\s|(?:biome|deno-lint)-ignore[\w-]*|swiftlint:disable[\w:]*"
    r"|ast-grep-ignore|nolint\w*|nosemgrep|nosonar|//lint:(?:file-)?ignore|@Suppress(?:Warnings)?\b"
    r"|@(?:typing\.)?no_type_check"
    r"|(?P<opens>#!?\[)\s*(?:cfg_attr\([^\]\n]{0,80})?(?P<attribute>allow|expect)\s*(?=\()",
    re.IGNORECASE,
)
_FOR_NEXT_LINE = re.compile(r"@ts-(ignore|expect)|next-?line|^#\[|^@suppress|^biome-ignore$")
_RANGE_START = re.compile(r"\b(?:eslint|oxlint|stylelint|pylint|ruff|rubocop)[-:] ?disable(?!-)")
_RANGE_END = re.compile(r"\b(?:eslint|oxlint|stylelint|pylint|ruff|rubocop)[-:] ?enable")
_CODE = re.compile(r"[\w@][\w@/:.-]*")
_COMMENT = re.compile(r"#|//|/\*")
_LONGEST_LIST = 2000
_SETTINGS = (
    *("ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", "pyrightconfig.json", ".flake8"),
    *(".pylintrc", "pylintrc", "tsconfig*.json", "jsconfig.json", ".eslintrc*", "eslint.config.*"),
    *(".eslintignore", "eslint-suppressions.json", "biome.json*", "clippy.toml", ".clippy.toml"),
    *(".golangci.*", "sgconfig.yml", ".semgrepignore", ".ignore", ".gitignore", "ty.toml"),
    *(".shellcheckrc", ".rubocop*.yml", ".stylelint*", ".oxlintrc*", ".clang-tidy", ".isort.cfg"),
)
# In files that hold other things too: the tables, or the keys, that are a checker's.
_CHECKERS = ("ruff", "mypy", "pyright", "pylint", "flake8", "ty", "isort", "lints")
_KEYS = (*_CHECKERS, "eslintConfig", "eslintIgnore", "stylelint")
_TABLE = re.compile(
    rf"^\[+(?:tool\.|workspace\.)?(?:{'|'.join(_CHECKERS)})\b.*?(?=^\[|\Z)",
    re.MULTILINE | re.DOTALL,
)


class _Marker(NamedTuple):
    # Spellings that reach further, such as a whole file, are other names.
    name: str
    # The rules that it names, or only "" if it is for all of them.
    rules: tuple[str, ...]
    # The code that it is for, if that is one line.
    code: str


def silencing(path: str, old: str, new: str) -> str | None:
    """How the edit of this file silences findings, if it does."""
    name = path.rpartition("/")[2]
    is_settings = any(fnmatch.fnmatchcase(name, pattern) for pattern in _SETTINGS)
    if is_settings or _settings_in(name, old) != _settings_in(name, new):
        return f"edited a checker's settings in {path}"
    # ruff passes over such a file with a warning.
    if old and "\ufffd" in new and "\ufffd" not in old:
        return f"put bytes that are not UTF-8 into {path}"
    before, after = [*_markers(old)], [*_markers(new)]
    if added := _added(before, after):
        return f"added `{added}` to {path}"
    if moved := _moved(before, after, old, new):
        return f"moved `{moved}` to another line of {path}"
    if _open_ranges(new) > max(_open_ranges(old), 0):
        return f"removed the comment that turns a rule on again in {path}"
    return None


def _settings_in(name: str, text: str) -> object:
    if name not in ("pyproject.toml", "Cargo.toml", "package.json"):
        return _TABLE.findall(text) if name in ("setup.cfg", "tox.ini") else None
    try:
        whole = json.loads(text or "{}") if name == "package.json" else tomllib.loads(text)
        tables = whole, whole.get("tool", {}), whole.get("workspace", {})
        return [(key, table[key]) for table in tables for key in _KEYS if key in table]
    except (ValueError, AttributeError, TypeError, RecursionError):
        return _TABLE.findall(text)


def _markers(text: str) -> Iterator[_Marker]:
    for match in _MARKER.finditer(text):
        name = " ".join(match[0].lstrip("#").lower().split())
        rest = text[match.end() : match.end() + _LONGEST_LIST]
        line, _, below = rest.partition("\n")
        if match["attribute"]:
            name, line = f"{match['opens']}{match['attribute']}]", rest
        # Without their punctuation, words after these are a remark, and every rule is ignored.
        opening = ":" if name.endswith("noqa") else "[" if name.endswith(": ignore") else ""
        named = re.split(r"#|--|//|\*/|[\])]", line)[0] if line.lstrip().startswith(opening) else ""
        reach = max(match.start() - _LONGEST_LIST, 0)
        code = _code_in(text[reach : match.start()].rpartition("\n")[2])
        if not code and _FOR_NEXT_LINE.search(name):
            code = _code_in(below.lstrip().partition("\n")[0])
        elif not code and re.fullmatch(r"type ?: ?ignore|pylint ?: ?disable", name):
            name = f"# {name}"
        yield _Marker(name, tuple(_CODE.findall(named)) or ("",), code)


def _code_in(line: str) -> str:
    return _COMMENT.split(line, maxsplit=1)[0].strip()


def _added(before: list[_Marker], after: list[_Marker]) -> str | None:
    old, new = (
        Counter((m.name, rule) for m in side for rule in m.rules) for side in (before, after)
    )
    more = Counter(m.name for m in after) - Counter(m.name for m in before)
    # One that is made narrower, by naming its rules, is in the place of one that named none.
    narrowed = {name for name, rule in old - new if not rule and name not in more}
    return next((name for name, rule in new - old if not (rule and name in narrowed)), None)


def _moved(before: list[_Marker], after: list[_Marker], old: str, new: str) -> str | None:
    """A marker is now for a line that was there before, and had none."""
    gained = Counter((m.name, m.code) for m in after) - Counter((m.name, m.code) for m in before)
    if not gained:
        return None
    was, now = (Counter(map(_code_in, text.split("\n"))) for text in (old, new))
    kept = (name for name, code in gained if _CODE.search(code) and now[code] <= was[code])
    return next(kept, None)


def _open_ranges(text: str) -> int:
    return len(_RANGE_START.findall(text)) - len(_RANGE_END.findall(text))
