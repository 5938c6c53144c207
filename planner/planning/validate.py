"""Checks a list of tasks, whoever wrote it. Each problem is a sentence that says what to change."""

import heapq
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import get_close_matches
from functools import cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from msgspec.structs import replace

from common.base.text import one_line, printable
from common.domain.mission import scope
from common.domain.mission.scope import normal as normal
from common.domain.mission.scope import path_fault
from common.domain.mission.task import Task

MAX_ID_LENGTH = 100

# Each suggestion reads every id, so a plan in which every name is wrong gets only a few.
_SUGGESTIONS = 5
_CYCLE_SHOWN = 12
_MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{},]*,[^{}]*)\}")
_SHELL_ATOM = re.compile(r"\[([!^]?+)([^\]/]+)\]|.", re.DOTALL)
# Stands for a file that a task may yet create. Only a wildcard can match it.
_ANY_NAME = "\0" * 8


class Problem(NamedTuple):
    """A fault, with the position of its task and the field that holds it."""

    position: int
    field: str
    sentence: str


def structure(tasks: Sequence[Task]) -> list[str]:
    """What is wrong with the tasks, in any repository."""
    return [problem.sentence for problem in problems(tasks)]


def problems(tasks: Sequence[Task]) -> Iterator[Problem]:
    """The problems of `structure`, for a caller that can point at their source."""
    positions: dict[str, int] = {}
    for position, task in enumerate(tasks):
        positions.setdefault(task.id, position)
    suggestions = _SUGGESTIONS
    for position, task in enumerate(tasks):
        if fault := _id_fault(task.id, position, positions[task.id]):
            yield Problem(position, "id", f"Task number {position + 1} {fault}")
        if not task.title.strip():
            yield Problem(position, "title", f"{_name(task)} has a blank title. Say what it does.")
        for path in task.paths:
            if fault := path_fault(path):
                yield Problem(position, "paths", f"{_names(task, path)}, which {fault}")
        for earlier in dict.fromkeys(task.after):
            if earlier == task.id:
                fault = "comes after itself. Take its own id out of after."
            elif earlier not in positions:
                near = _nearest(earlier, positions, but=task.id) if suggestions > 0 else None
                suggestions -= 1
                fix = f"Did you mean {_quoted(near)}?" if near else "Correct it or take it out."
                fault = f"comes after {_quoted(earlier)}, but no task has that id. {fix}"
            else:
                continue
            yield Problem(position, "after", f"{_name(task)} {fault}")
    if cycle := _cycle(tasks):
        ids = [one_line(name, MAX_ID_LENGTH) for name in (*cycle, cycle[0])]
        if len(ids) > _CYCLE_SHOWN:
            ids[_CYCLE_SHOWN - 2 : -2] = ["..."]
        yield Problem(
            positions[cycle[0]],
            "after",
            f"Tasks wait for each other in a cycle: {' -> '.join(ids)}. "
            "Take one of these links out of after.",
        )


def resolve(tasks: Sequence[Task], tracked: Sequence[str]) -> tuple[tuple[Task, ...], list[str]]:
    """The tasks with plain, distinct paths in place of globs, and the paths that gave none."""
    tree = _Tree(tracked)
    expand = cache(tree.glob)
    resolved, found = [], []
    for task in tasks:
        paths = []
        for written in dict.fromkeys(task.paths):
            # A faulty path is kept: a task left with no paths could change anything.
            path = normal(written) or written
            matches, fault = [path], path_fault(written)
            if not fault and not tree.has(path):
                if slip := _slip(path, tree):
                    fault = f"differs from a tracked path only in {slip}"
                elif "*" in path and not (matches := expand(written)):
                    fault = "matches no tracked file. Name a new file in full, or name its folder."
            if fault:
                found.append(f"{_names(task, written)}, which {fault}")
            paths += matches or [path]
        after = tuple(dict.fromkeys(task.after))
        resolved.append(replace(task, paths=tuple(dict.fromkeys(paths)), after=after))
    return tuple(resolved), found


def glob(pattern: str, tracked: Sequence[str]) -> list[str]:
    """The tracked files that match, sorted; the folders instead, if the pattern ends in a slash.

    `*` stays within a folder and `**` crosses. `?`, `[ab]` and `{a,b}` work as in a shell unless
    they match as they stand, since real folders have names like `[id]`.
    """
    return _Tree(tracked).glob(pattern)


def out_of_scope(
    tasks: Sequence[Task],
    *,
    allow: tuple[str, ...],
    protect: tuple[str, ...],
    within: tuple[str, ...],
    tracked: Sequence[str],
) -> list[str]:
    """Where resolved tasks claim more than the mission, or the task they replace, may change."""
    tree = _Tree(tracked)
    allowed, protected = tree.covering(allow), tree.covering(protect)
    roots = frozenset(within)
    replaced = f"the paths of the task being replaced ({_listed(within)})"
    found = []
    for task in tasks:
        if within and not task.paths:
            found.append(f"{_name(task)} has no paths. Give it some of {replaced}.")
        for path in task.paths:
            if protected(path):
                fault = "is protected and may never change. Leave it out."
            elif scope.within(path, roots) or allowed(path):
                continue
            elif within:
                fault = f"is outside {replaced}. Keep to those."
            elif allow:
                fault = (
                    f"repo.allow ({_listed(allow)}) does not wholly cover. "
                    "Name only files or folders that it covers."
                )
            else:
                continue
            found.append(f"{_names(task, path)}, which {fault}")
    return found


class _Tree:
    """Tracked files, sorted so that looking into one folder does not read the others."""

    def __init__(self, tracked: Sequence[str]) -> None:
        self._files = frozenset(tracked)
        self._sorted = sorted(self._files)

    def starting(self, prefix: str) -> Iterator[str]:
        for index in range(bisect_left(self._sorted, prefix), len(self._sorted)):
            if not self._sorted[index].startswith(prefix):
                return
            yield self._sorted[index]

    def has(self, path: str) -> bool:
        return path in self._files or any(self.starting(path + "/"))

    def covering(self, lines: tuple[str, ...]) -> Callable[[str], bool]:
        """A test of whether patterns match a path and all that is, or may come to be, in it."""
        matches = scope.patterns(lines).match_file

        @cache
        def covers(path: str) -> bool:
            if path in self._files:
                return matches(path)
            whole = matches(path) or matches(f"{path}/{_ANY_NAME}")
            return whole and all(map(matches, self.starting(path + "/")))

        return covers

    def glob(self, written: str) -> list[str]:
        if (pattern := normal(written)) is None:
            return []
        names: Collection[str] = list(self.starting(re.split(r"[*?\[{]", pattern)[0]))
        if written.endswith("/"):
            names = sorted({folder for name in names for folder in scope.folders_above(name)})
        if found := list(filter(re.compile(_regex(pattern, re.escape)).match, names)):
            return found
        shell = "|".join(_regex(one, _shell_text) for one in _alternatives(pattern))
        return list(filter(re.compile(shell).match, names))


def _regex(pattern: str, text: Callable[[str], str]) -> str:
    """Each wildcard takes the least it can and keeps to it, so no pattern backtracks for long."""
    pattern = re.sub(r"\*{2,}", "**", pattern)
    parts = re.split(r"((?<![^/])(?:\*\*/)+|\*\*)", pattern)
    gaps = ["", *("(?:[^/]*/)*?" if gap.endswith("/") else ".*?" for gap in parts[1::2])]
    stretches = [[text(piece) for piece in part.split("*")] for part in parts[::2]]
    stretches[-1][-1] += r"\Z"
    body = "".join(
        f"(?>{gap}{first}{''.join(f'(?>[^/]*?{piece})' for piece in rest)})"
        for gap, (first, *rest) in zip(gaps, stretches, strict=True)
    )
    return f"(?s:{body})"


def _shell_text(piece: str) -> str:
    def translate(atom: re.Match[str]) -> str:
        if atom[2] is None:
            return "[^/]" if atom[0] == "?" else re.escape(atom[0])
        spans = [(low, high or low) for low, high in re.findall(r"(?s)(.)(?:-(.))?", atom[2])]
        members = "".join(f"{re.escape(a)}-{re.escape(b)}" for a, b in spans if a <= b)
        return f"(?!/)[{'^' if atom[1] else ''}/{members}]"

    return _SHELL_ATOM.sub(translate, piece)


def _alternatives(pattern: str) -> list[str]:
    first, *rest = _BRACES.split(pattern)
    patterns = [first]
    for choices, tail in zip(rest[::2], rest[1::2], strict=True):
        patterns = [head + choice + tail for head in patterns for choice in choices.split(",")]
        if len(patterns) > _MAX_ALTERNATIVES:
            return [pattern]
    return patterns


def _slip(path: str, tree: _Tree) -> str | None:
    """A mistyped path would pass for a new file, and leave the real one outside the scope."""
    accents = "how its accents are encoded. Copy the name from `git ls-files`."
    respellings = (
        (path.replace("\\", "/"), "its backslashes. Separate folders with /."),
        (path.strip(), "the spaces around it. Remove them."),
        (unicodedata.normalize("NFC", path), accents),
        (unicodedata.normalize("NFD", path), accents),
    )
    return next((slip for other, slip in respellings if other != path and tree.has(other)), None)


def _id_fault(name: str, position: int, first: int) -> str | None:
    if not name.strip():
        return "has a blank id. Give it a short name."
    if len(name) > MAX_ID_LENGTH:
        return f"has an id of {len(name):,} characters. Shorten it to {MAX_ID_LENGTH} or fewer."
    if printable(name) != name or "\n" in name or "\t" in name:
        return f"has a control character in its id {_quoted(name)}. Remove it."
    if first != position:
        return f"has the same id as task number {first + 1}, {_quoted(name)}. Give each its own."
    return None


def _cycle(tasks: Sequence[Task]) -> list[str]:
    """One cycle of two or more tasks, each coming after the next, if there is any."""
    after = {task.id: task.after for task in reversed(tasks)}
    # The links are reversed, so that a cycle is listed in their direction.
    sorter = TopologicalSorter[str](dict.fromkeys((task.id for task in tasks), ()))
    for name, earlier in ((n, e) for n, links in after.items() for e in links if e != n):
        sorter.add(earlier, name)
    try:
        sorter.prepare()
    except CycleError as error:
        return list(error.args[1][:-1])
    return []


def _nearest(word: str, ids: Collection[str], but: str) -> str | None:
    word = word[:MAX_ID_LENGTH].lower()
    pairs = {word[index : index + 2] for index in range(len(word))}
    # difflib is too slow for a long list, so it sees only the ids that share the most pairs.
    likely = heapq.nlargest(
        50,
        (name for name in ids if name != but and len(name) <= MAX_ID_LENGTH),
        key=lambda name: sum(map(name.lower().__contains__, pairs)),
    )
    spellings = {name.lower(): name for name in likely}
    return next((spellings[near] for near in get_close_matches(word, spellings, n=1)), None)


def _quoted(text: str) -> str:
    return f'"{one_line(text)}"'


def _listed(names: Sequence[str], shown: int = 8) -> str:
    return ", ".join(map(one_line, names[:shown])) + (", ..." if len(names) > shown else "")


def _name(task: Task) -> str:
    return f"Task {_quoted(task.id)}"


def _names(task: Task, path: str) -> str:
    return f"{_name(task)} names the path {_quoted(path)}"
