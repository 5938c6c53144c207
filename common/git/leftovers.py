"""What tools leave behind is no part of a change, even where no `.gitignore` says so."""

import os
import re
from collections.abc import Iterable

from common.domain.mission.scope import literal, patterns

RULES = ("__pycache__/", "*.py[co]", ".*_cache/", ".coverage", ".hypothesis/", "node_modules/")
# Git's index holds one of these if it tracks a path that those rules match.
MARKS = (
    *(b"__pycache__/", b"_cache/", b".hypothesis/", b"node_modules/"),
    *(b".pyc\0", b".pyo\0", b".coverage\0"),
)
_FOLDER = re.compile(r"__pycache__|\..*_cache|\.hypothesis|node_modules")
_FILE = re.compile(r".*\.py[co]|\.coverage")


def matches(path: bytes) -> bool:
    return patterns(RULES).match_file(os.fsdecode(path))


def exceptions(tracked: Iterable[bytes]) -> list[str]:
    """Rules that spare tracked files, so that `git add` treats them as it does in any clone.

    What lies beside them stays ignored, but a package that is committed is code like any other.
    """
    paths = [os.fsdecode(path).rpartition("/") for path in tracked if b"\n" not in path]
    closed: dict[str, bool] = {}
    for folder in {folder for folder, _, _ in paths}:
        parts, ignored = folder.split("/"), False
        for depth, part in enumerate(parts):
            if not (ignored or _FOLDER.fullmatch(part)):
                continue
            scoped = depth > 1 and parts[depth - 2] == "node_modules" and parts[depth - 1][0] == "@"
            package = scoped or (depth and parts[depth - 1] == "node_modules" and part[0] != "@")
            ignored = closed["/".join(parts[: depth + 1])] = not package
    rules = []
    for folder in sorted(closed):
        rules += [f"!{literal(folder)}/", *[f"{literal(folder)}/*"] * closed[folder]]
    files = (parts for parts in paths if closed.get(parts[0]) or _FILE.fullmatch(parts[2]))
    return [*rules, *(f"!{literal(''.join(parts))}" for parts in files)]
