"""Finds a change that hides findings, with a comment in the code or with the tool's settings."""

import fnmatch
import re
from collections import Counter

_MARKER = re.compile(
    r"(?:#\s*(?:(?:ruff|flake8)\s*:\s*)?(?P<a>noqa)|#\s*(?P<b>(?:type|pyright|ty|pyre)\s*:\s*ignore"
    r"|(?:ruff|pylint)\s*:\s*(?:disable|ignore|skip-file)|mypy\s*:|nosec)"
    r"|(?P<c>@ts-(?:ignore|nocheck|expect-error)|eslint-disable[\w-]*|/\*\s*eslint\s|biome-ignore[\w-]*"
    r"|ast-grep-ignore|nolint\w*|nosemgrep|@SuppressWarnings|@(?:typing\.)?no_type_check)"
    r"|#!?\[(?:cfg_attr\([^\]\n]{0,80})?(?P<d>allow|expect)(?=\())(?P<rest>.{0,200})",
    re.IGNORECASE,
)
_CODE = re.compile(r"[\w@][\w@/:.-]*")
_SETTINGS = (
    *("ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", "pyrightconfig.json", ".flake8"),
    *(".pylintrc", "pylintrc", "tsconfig*.json", "jsconfig.json", ".eslintrc*", "eslint.config.*"),
    *(".eslintignore", "eslint-suppressions.json", "biome.json*", "clippy.toml", ".clippy.toml"),
    *(".golangci.*", "sgconfig.yml", ".semgrepignore", ".ignore", ".gitignore"),
)
# In files that hold other things too: the tables, or the keys, that are a checker's.
_SHARED = ("pyproject.toml", "setup.cfg", "tox.ini", "Cargo.toml")
_TABLE = re.compile(
    r"^\[+(?:tool\.|workspace\.)?(?:ruff|mypy|pyright|pylint|flake8|ty|lints)\b.*?(?=^\[|\Z)",
    re.MULTILINE | re.DOTALL,
)


def silencing(path: str, old: str, new: str) -> str | None:
    """How the edit of this file silences findings, if it does."""
    name = path.rpartition("/")[2]
    is_settings = any(fnmatch.fnmatchcase(name, pattern) for pattern in _SETTINGS)
    if is_settings or (name in _SHARED and _TABLE.findall(old) != _TABLE.findall(new)):
        return f"edited a checker's settings in {path}"
    before, after = _markers(old), _markers(new)
    # One that is made narrower, by naming its rules, is in the place of one that named none.
    narrowed = {marker for marker, code in before - after if not code}
    if added := [marker for marker, code in after - before if not (code and marker in narrowed)]:
        return f"added `{added[0]}` to {path}"
    return None


def _markers(text: str) -> Counter[tuple[str, str]]:
    """Each marker with each rule that it names, or with "" if it names none."""
    found = Counter[tuple[str, str]]()
    for match in _MARKER.finditer(text):
        marker = " ".join((match["a"] or match["b"] or match["c"] or match["d"]).lower().split())
        named = re.split(r"#|--|//|\*/|[\])]", match["rest"])[0]
        found.update((marker, code) for code in _CODE.findall(named) or [""])
    return found
