"""Who owns a path, as GitHub or GitLab reads a CODEOWNERS file."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from common.base.errors import NightcrewError
from common.domain.mission.pull_request import ForgeKind

# The first that exists counts.
LOCATIONS: dict[ForgeKind, tuple[str, ...]] = {
    "github": (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"),
    "gitlab": ("CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"),
}

_SECTION = re.compile(r"\^?\[([^\]]+)\](?:\[\d+\])?(\s.*)?")
_ENTRY = re.compile(r"((?:\\.|\S)+)(.*)")
_TOKEN = re.compile(r"\\.|(?<![^/])\*\*/|\*+|\[[\w.-]+\]|.")
_WILDCARDS = {"**/": "(?:.*/)?", "?": "[^/]"}


@dataclass(frozen=True, slots=True)
class _Rule:
    pattern: re.Pattern[str]
    owners: frozenset[str]
    excludes: bool


class Codeowners:
    def __init__(self, text: str, kind: ForgeKind) -> None:
        # Only GitLab has more than the one without a name.
        self._sections: dict[str, list[_Rule]] = {}
        section, defaults = "", frozenset[str]()
        for line in map(str.strip, text.splitlines()):
            if kind == "gitlab" and (heading := _SECTION.fullmatch(line)):
                section, defaults = heading[1].lower(), _owners(heading[2] or "")
            elif not line.startswith("#") and (entry := _ENTRY.fullmatch(line)):
                glob, rest = entry.groups()
                if kind == "github" and glob.startswith("!"):
                    continue
                owners = _owners(rest.partition("#")[0] if kind == "github" else rest)
                rule = _Rule(
                    _pattern(glob.removeprefix("!"), kind), owners or defaults, glob[0] == "!"
                )
                self._sections.setdefault(section, []).append(rule)

    @classmethod
    def find(cls, read: Callable[[str], bytes | None], kind: ForgeKind) -> "Codeowners":
        for path in LOCATIONS[kind]:
            if (contents := read(path)) is not None:
                return cls(contents.decode("utf-8-sig", errors="replace"), kind)
        raise NightcrewError(
            f'pull_request.split is "codeowners", but the base has none of '
            f'{", ".join(LOCATIONS[kind])}. Commit one, or set split = "folder".'
        )

    def of(self, path: str) -> frozenset[str]:
        """In each section the last match wins, unless any rule there excludes the path."""
        owners = frozenset[str]()
        for rules in self._sections.values():
            matching = [rule for rule in rules if rule.pattern.fullmatch(path)]
            if matching and not any(rule.excludes for rule in matching):
                owners |= matching[-1].owners
        return owners


def _owners(text: str) -> frozenset[str]:
    return frozenset(word.lower() for word in text.split() if "@" in word)


def _pattern(glob: str, kind: ForgeKind) -> re.Pattern[str]:
    """Not quite gitignore: `docs/*` stops at one level, and GitLab anchors only a leading `/`."""
    anchored = glob.startswith("/") or (kind == "github" and "/" in glob.rstrip("/"))
    if glob.endswith("/"):
        below = "/.*" if glob.strip("/") else ".*"
    else:
        below = "(?:/.*)?" if kind == "github" and not glob.endswith("/*") else ""
    middle = "".join(_translated(token, kind) for token in _TOKEN.findall(glob.strip("/")))
    return re.compile(("" if anchored else "(?:.*/)?") + middle + below, re.DOTALL)


def _translated(token: str, kind: ForgeKind) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if token.startswith("*"):
        return "[^/]*"
    if kind == "gitlab" and len(token) > 2:
        ranges = re.findall(r"(.)(?:-(.))?", token[1:-1])
        spans = (sorted((low, high or low)) for low, high in ranges)
        return "[" + "".join("-".join(map(re.escape, span)) for span in spans) + "]"
    return re.escape(token[1:] if token[0] == "\\" else token)
