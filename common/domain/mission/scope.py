"""Which paths a task may change."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import lru_cache

from pathspec import GitIgnoreSpec

from common.base.text import one_line, some
from common.domain.mission.task import Rejection, Task

MAX_PATH_LENGTH = 4096


@lru_cache(maxsize=64)
def patterns(lines: tuple[str, ...]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(lines)


def literal(path: str) -> str:
    """A gitignore-style pattern that matches this one path."""
    return "/" + "".join("\\" + char if char in "\\*?[] !#" else char for char in path)


def normal(path: str) -> str | None:
    """The path as git spells it, or None if it is not a place inside a repository."""
    return None if path_fault(path) else posixpath.normpath(path)


def path_fault(path: str) -> str | None:
    if len(path) > MAX_PATH_LENGTH:
        return f"is longer than {MAX_PATH_LENGTH:,} characters. Give one path in each string."
    parts = posixpath.normpath(path).split("/")
    if "\0" in path:
        return "holds a NUL character. Remove it."
    if path.startswith("/"):
        return "is absolute. Write it relative to the repository's root."
    if parts == ["."]:
        return "is the whole repository. To let a task change anything, leave paths out."
    if parts[0] == "..":
        return "leads out of the repository. Write it relative to the repository's root."
    # Git refuses this name at any depth and in any case.
    if any(part.lower() == ".git" for part in parts):
        return "is inside .git, where no task may write. Leave it out."
    return None


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def within(path: str, roots: Iterable[str]) -> bool:
    """Whether `path` is one of `roots` or lies below one."""
    return not {path, *folders_above(path)}.isdisjoint(roots)


def protected_among(changed: Iterable[str], protect: tuple[str, ...]) -> Rejection | None:
    hit = [one_line(path) for path in changed if patterns(protect).match_file(path)]
    return Rejection("protected", f"changed protected paths: {some(hit)}") if hit else None


def outside_scope(changed: Iterable[str], task: Task, allow: tuple[str, ...]) -> Rejection | None:
    if task.kind == "repair" or not (task.paths or allow):
        return None
    own = frozenset((*task.paths, *task.widened, *task.repaired_files))
    outside = [p for p in changed if not within(p, own) and not patterns(allow).match_file(p)]
    if outside:
        listed = some([one_line(path) for path in outside])
        return Rejection("scope", f"changed paths outside its scope and repo.allow: {listed}")
    return None
