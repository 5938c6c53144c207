"""Reads the lists that other agent harnesses keep, such as `feature_list.json` and `prd.json`.

Models write these files, so each fact comes under many names.
"""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from graphlib import TopologicalSorter

from msgspec.structs import replace

from common.base.text import one_line, some
from common.domain.mission.task import Task
from nightcrew.project.inputs.flaw import Flaw, Where, nearest, quoted

_TITLE_LENGTH = 100
# The names of each fact, the best first. Case and separators do not count.
_NAMES = {
    "id": "id storyId featureId taskId",
    "title": "title name feature summary",
    "description": "description userStory story user_visible_behavior behavior details",
    "steps": "steps acceptanceCriteria acceptance criteria verification verification_steps "
    "test_steps test_criteria",
    "notes": "notes",
    "priority": "priority",
    "passes": "passes passing passed done complete completed implemented",
    "status": "status state",
    "after": "dependencies dependsOn deps blockedBy requires prerequisites depends_on_indices",
}
# A slip in one of these would lose an entry's progress, order or text.
_GUARDED = ("passes", "status", "dependencies", "dependsOn", "acceptanceCriteria", "description")
_TEXT_OF_A_STEP = ("text", "description", "criterion", "step", "action", "title", "name")
_DONE = re.compile(r"done|pass(es|ed|ing)?|completed?|finished|implemented|verified|shipped|merged")
_DROPPED = re.compile(r"cancell?ed|skipped|wont(do|fix)|dropped|deferred|obsolete|deprecated")
_OPEN = re.compile(
    r"|pending|todo|open|new|planned|ready|backlog|notstarted|inprogress|doing|active|wip|blocked"
    r"|partial|fail(ed|ing|s)?|incomplete|(in)?review|draft"
)
_RANKS = {"critical": 0, "urgent": 0, "highest": 0, "high": 1, "must": 1, "musthave": 1}
_RANKS |= {"medium": 2, "normal": 2, "should": 2, "shouldhave": 2, "low": 3, "could": 3}
_RANKS |= {"couldhave": 3, "nicetohave": 3, "lowest": 4}


@lru_cache(1024)
def plain(word: str) -> str:
    return re.sub(r"[\W_]", "", word).casefold()


_FACTS = {
    plain(name): (fact, rank)
    for fact, names in _NAMES.items()
    for rank, name in enumerate(names.split())
}


def facts_among(keys: Iterable[str]) -> set[str]:
    return {_FACTS[plain(key)][0] for key in keys if plain(key) in _FACTS}


class BacklogItem:
    """One feature or story. What it cannot read, it leaves in `ignored`."""

    def __init__(self, where: Where, given: object) -> None:
        if not isinstance(given, dict):
            raise Flaw(where, 'It must be an object in {braces}, like {"description": "…"}.')
        self.where, self.ignored = where, list[str]()
        self._given: dict[str, object] = given
        self._keys: dict[str, list[str]] = defaultdict(list)
        for key in sorted(given, key=lambda key: _FACTS.get(plain(key), ("", 0))[1]):
            if plain(key) not in _FACTS:
                self._ignore(key)
            elif given[key] is not None:
                self._keys[_FACTS[plain(key)][0]].append(key)
        self.id, self.priority = self._id(), self._priority()
        self.names, self._descriptions = self._texts("title"), self._texts("description")
        if not (self.names or self._descriptions):
            raise Flaw(where, "It has no title and no description. Add one.")
        self._steps, self._notes = self._texts("steps"), self._texts("notes")
        self.status = next(iter(self._texts("status")), "")
        self.done, self.after = self._done(), list(self._after())
        self.dropped = not self.done and bool(_DROPPED.fullmatch(plain(self.status)))

    def task(self, name: str) -> Task:
        notes = "\n".join(self._notes).strip()
        description = "\n\n".join(filter(None, (*self._descriptions, notes and f"Notes: {notes}")))
        title = one_line(self.names[0], 1000) if self.names else ""
        title = title or one_line(description, _TITLE_LENGTH)
        return Task(name, title, description, steps=tuple(self._steps), done=self.done)

    def key_of(self, fact: str) -> str:
        return next(iter(self._keys[fact]), fact)

    def _ignore(self, key: str) -> None:
        if (near := _slip(key)) and near not in self._given:
            raise Flaw((*self.where, key), f"Unknown key {quoted(key)}. Did you mean {near}?")
        self.ignored.append(key)

    def _id(self) -> str | None:
        for key in self._keys["id"][:1]:
            if (name := _name(self._given[key])) is None:
                raise Flaw((*self.where, key), f"{key} must be text in quotes, or a number.")
            return name.strip() or None
        return None

    def _texts(self, fact: str) -> list[str]:
        texts = []
        for key in self._keys[fact]:
            value = self._given[key]
            found = [_text(item) for item in (value if isinstance(value, list) else [value])]
            if None in found:
                self.ignored.append(key)
            texts += [text for text in found if text and text.strip()]
        return texts

    def _priority(self) -> float:
        for key in self._keys["priority"]:
            word = (_name(self._given[key]) or "?").strip()
            if number := re.fullmatch(r"[pP]?(-?\d{1,15}(\.\d+)?)", word):
                return float(number[1])
            if plain(word) in _RANKS:
                return _RANKS[plain(word)]
            self.ignored += [key] * bool(word)
        return math.inf

    def _done(self) -> bool:
        for key in self._keys["passes"]:
            value = self._given[key]
            if (word := str(value).strip().lower()) in ("true", "false", "1", "0", "yes", "no"):
                return word in ("true", "1", "yes")
            if plain(key) == "passes":
                raise Flaw((*self.where, key), f"{key} must be true or false.")
            self.ignored.append(key)
        return bool(_DONE.fullmatch(plain(self.status)))

    def _after(self) -> Iterator[tuple[str, str]]:
        """What it depends on, each after the key that says so."""
        for key in self._keys["after"]:
            value = self._given[key]
            for item in value if isinstance(value, list) else [value]:
                name = _name(item.get("id") if isinstance(item, dict) else item)
                if name is None:
                    raise Flaw((*self.where, key), f'{key} must list ids, like ["F1", "F2"].')
                if name.strip():
                    yield key, name.strip()


@lru_cache(1024)
def _slip(key: str) -> str | None:
    return nearest(key, _GUARDED, cutoff=0.9)


def _name(value: object) -> str | None:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (str, int, float) else None


def _text(value: object) -> str | None:
    if isinstance(value, dict):
        texts = {key: text for key, text in value.items() if isinstance(text, str)}
        own = next((texts.pop(key) for key in _TEXT_OF_A_STEP if key in texts), "")
        rest = (f"{key}: {text}" for key, text in texts.items() if key not in ("id", "status"))
        return "; ".join(filter(None, (own, *rest))) or None
    return _name(value)


def linked(entries: Sequence[BacklogItem], ids: Sequence[str]) -> list[Task]:
    """In the file's order, each after what it names by id, by title or by position."""
    known = {title: id for entry, id in zip(entries, ids, strict=True) for title in entry.names}
    if all(entry.id is None for entry in entries):
        first = _first_position(entries)
        known |= {str(position): id for position, id in enumerate(ids, first)}
    known |= {id: id for id in ids}
    indexed = {str(position): id for position, id in enumerate(ids)}
    tasks = []
    for entry, id in zip(entries, ids, strict=True):
        named = (
            (indexed if plain(key).endswith("indices") else known).get(name, name)
            for key, name in entry.after
        )
        # Nothing waits for a finished entry, and what it named may since have been archived.
        after = () if entry.done or entry.dropped else tuple(dict.fromkeys(named))
        tasks.append(replace(entry.task(id), after=after))
    return tasks


def _first_position(entries: Sequence[BacklogItem]) -> int:
    """Whether dependencies that are numbers count the entries from 0 or from 1."""
    links = [
        (position, key, int(name))
        for position, entry in enumerate(entries)
        for key, name in entry.after
        if re.fullmatch(r"[0-9]{1,9}", name) and not plain(key).endswith("indices")
    ]
    possible = [
        first
        for first in (0, 1)
        if all(0 <= n - first < len(entries) and n - first != own for own, _, n in links)
    ]
    if links and len(possible) == 2:
        position, key, number = links[0]
        raise Flaw(
            (*entries[position].where, key),
            f"{key} names {number}, but the entries have no ids, and may count from 0 or from 1. "
            'Give each entry an "id".',
        )
    return possible[0] if possible else 1


def ordered(
    tasks: Sequence[Task], entries: Sequence[BacklogItem], *, chain: bool
) -> tuple[Task, ...]:
    """By priority, but never before a dependency. In a `chain`, each waits for the one before."""
    dropped = {task.id for task, entry in zip(tasks, entries, strict=True) if entry.dropped}
    ranks = {task.id: (entries[n].priority, n) for n, task in enumerate(tasks)}
    sorter = TopologicalSorter({task.id: task.after for task in tasks})
    sorter.prepare()
    ready, result = list[tuple[float, int]](), []
    previous: tuple[str, ...] = ()
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, ranks[name])
        task = tasks[heapq.heappop(ready)[1]]
        sorter.done(task.id)
        if task.id not in dropped:
            after = dict.fromkeys(name for name in (*previous, *task.after) if name not in dropped)
            result.append(replace(task, after=tuple(after)))
            previous = (task.id,) if chain and not task.done else previous
    return tuple(result)


def remarks(
    entries: Sequence[BacklogItem], ids: Sequence[str], outer: Iterable[str]
) -> Iterator[str]:
    """What the file says that has no effect. `outer` are the unused keys around the entries."""
    keys = dict.fromkeys((*outer, *(key for entry in entries for key in entry.ignored)))
    if keys:
        yield f"Keys that are ignored: {some([one_line(key, 60) for key in keys], 100)}."
    if dropped := [id for id, entry in zip(ids, entries, strict=True) if entry.dropped]:
        yield f"Left out, since their status calls them off: {some(dropped)}."
    statuses = dict.fromkeys(e.status for e in entries if not (e.done or e.dropped))
    if odd := [quoted(status) for status in statuses if not _OPEN.fullmatch(plain(status))]:
        yield f"Statuses that count as not done: {some(odd)}."
