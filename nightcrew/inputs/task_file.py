"""Reads a task file: nightcrew's own list, a `feature_list.json`, or Ralph's `prd.json`."""

import math
from collections.abc import Sequence
from itertools import count, islice
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from common.section import Text
from common.task import Task
from common.text import one_line
from nightcrew.inputs import json_text, schema, text_file, values
from nightcrew.inputs.flaw import Flaw, Where, nearest
from planner import validate

MAX_BYTES = 64 << 20
MAX_TASKS = 100_000

_PROBLEMS_SHOWN = 5
_TITLE_LENGTH = 100
_EXAMPLE = '[{"title": "Port the API client", "paths": ["src/api.py"]}]'
_DIALECT = schema.Dialect(
    table="an object in {braces}",
    examples={"title": '"title": "Port the API client"', "priority": '"priority": 1'},
    synonyms={
        **dict.fromkeys(("depends_on", "dependson", "dependencies", "deps", "needs"), "after"),
        **dict.fromkeys(("file", "files"), "paths"),
        **dict.fromkeys(("name", "task", "summary"), "title"),
        **dict.fromkeys(("command", "test", "verify"), "check"),
    },
)


class _Listed(Struct, kw_only=True, forbid_unknown_fields=True):
    id: str | int | None = None
    title: Text
    description: str = ""
    paths: tuple[str, ...] = ()
    check: str = ""
    after: tuple[str | int, ...] = ()
    steps: tuple[str, ...] = ()


class _Feature(Struct, kw_only=True):
    id: str | int | None = None
    title: str = ""
    description: Text
    steps: tuple[str, ...] = ()
    passes: bool = False


class _Story(Struct, kw_only=True, rename="camel"):
    id: str | int | None = None
    title: Text
    description: str = ""
    acceptance_criteria: tuple[str, ...] = ()
    priority: float = math.inf
    passes: bool = False
    notes: tuple[str, ...] = ()


_Entry = TypeVar("_Entry", _Listed, _Feature, _Story)


def load(path: Path) -> tuple[Task, ...]:
    """The tasks, with their paths as written: `planner.validate.resolve` comes next."""
    text = text_file.read(path, "task file", MAX_BYTES)
    if not text.strip():
        raise text_file.error(path, None, f"The task file is empty. Write a list like {_EXAMPLE}.")
    document = json_text.parse(path, text)
    top: Where = ()
    try:
        top, entries = _entries(document)
        values.check(document)
        return _tasks(path, text, top, entries)
    except Flaw as flaw:
        message = flaw.message
        if flaw.where[: len(top)] == top and len(flaw.where) > len(top):
            position = flaw.where[len(top)]
            message = f"Entry {position + 1}: {message}" if isinstance(position, int) else message
        raise text_file.error(path, json_text.line_of(text, flaw.where), message) from None


def _entries(document: object) -> tuple[Where, list[object]]:
    """The list of entries, and where in the file it is."""
    top: Where = ()
    if isinstance(document, dict):
        if key := next((key for key in ("userStories", "features") if key in document), None):
            top, document = (key,), document[key]
        elif near := nearest("userStories", islice(document, 100), cutoff=0.75):
            raise Flaw((near,), f'Unknown key "{one_line(near)}". Did you mean userStories?')
    if not isinstance(document, list):
        if top:
            raise Flaw(top, f"{top[0]} must be a list. Put its entries in [square brackets].")
        raise Flaw(
            top,
            "A task file is a JSON list, or Ralph's object with userStories. "
            f"Write it like {_EXAMPLE}.",
        )
    if len(document) > MAX_TASKS:
        fault = f"The file has {len(document):,} tasks, and the limit is {MAX_TASKS:,}."
        raise Flaw(top, f"{fault} Split it over several missions.")
    return top, document


def _tasks(path: Path, text: str, top: Where, entries: list[object]) -> tuple[Task, ...]:
    keys = {key for entry in entries if isinstance(entry, dict) for key in entry}
    # The other formats ignore extra keys, so a list that uses one of these is never taken for them.
    own = not keys.isdisjoint(("paths", "check", "after"))
    if top == ("userStories",) or (not own and {"acceptanceCriteria", "passes"} <= keys):
        stories = _read(entries, _Story, top)
        return _chained(_sound(path, text, top, _from_stories(stories)), stories)
    if not own and ("passes" in keys or ("category" in keys and "title" not in keys)):
        return _sound(path, text, top, _from_features(_read(entries, _Feature, top)))
    return _sound(path, text, top, _from_list(_read(entries, _Listed, top)))


def _read(entries: list[object], kind: type[_Entry], top: Where) -> tuple[_Entry, ...]:
    return schema.convert(entries, tuple[kind, ...], _DIALECT, top)  # type: ignore[valid-type]


def _from_list(entries: Sequence[_Listed]) -> list[Task]:
    return [
        Task(
            id=name,
            title=_heading(entry.title),
            description=entry.description,
            paths=entry.paths,
            check=entry.check if entry.check.strip() else None,
            after=tuple(map(str, entry.after)),
            steps=entry.steps,
        )
        for name, entry in zip(_ids(entries), entries, strict=True)
    ]


def _from_features(features: Sequence[_Feature]) -> list[Task]:
    return [
        Task(
            id=name,
            title=one_line(feature.title.strip() or feature.description, _TITLE_LENGTH),
            description=feature.description,
            steps=feature.steps,
            done=feature.passes,
        )
        for name, feature in zip(_ids(features), features, strict=True)
    ]


def _from_stories(stories: Sequence[_Story]) -> list[Task]:
    tasks = []
    for name, story in zip(_ids(stories), stories, strict=True):
        notes = "\n".join(story.notes).strip()
        description = "\n\n".join(filter(None, (story.description, notes and f"Notes: {notes}")))
        title, steps = _heading(story.title), story.acceptance_criteria
        tasks.append(Task(name, title, description, steps=steps, done=story.passes))
    return tasks


def _heading(title: str) -> str:
    """A title heads a commit and a row on the screen, so it is one plain line."""
    return one_line(title, len(title))


def _chained(tasks: Sequence[Task], stories: Sequence[_Story]) -> tuple[Task, ...]:
    """Ralph works through stories by priority, and later ones rely on that."""
    chain = []
    previous: tuple[str, ...] = ()
    for task, _ in sorted(zip(tasks, stories, strict=True), key=lambda pair: pair[1].priority):
        chain.append(replace(task, after=previous))
        if not task.done:
            previous = (task.id,)
    return tuple(chain)


def _ids(entries: Sequence[_Listed | _Feature | _Story]) -> list[str]:
    """An entry with no id is named by its position, unless another entry claims that name."""
    given = {str(entry.id) for entry in entries if entry.id is not None}
    names = [f"t{n}" if entry.id is None else str(entry.id) for n, entry in enumerate(entries, 1)]
    taken = set(names)
    spare = (name for n in count(1) if (name := f"t{n}") not in taken)
    return [
        next(spare) if entry.id is None and name in given else name
        for name, entry in zip(names, entries, strict=True)
    ]


def _sound(path: Path, text: str, top: Where, tasks: Sequence[Task]) -> tuple[Task, ...]:
    problems = validate.problems(tasks)
    shown = [
        (json_text.line_of(text, (*top, problem.position, problem.field)), problem.sentence)
        for problem in islice(problems, _PROBLEMS_SHOWN)
    ]
    if not shown:
        return tuple(tasks)
    (line, first), *others = shown
    sentences = [first, *(f"Also, line {line}: {sentence}" for line, sentence in others)]
    if rest := sum(1 for _ in problems):
        sentences.append(f"And {rest:,} more.")
    raise text_file.error(path, line, "\n".join(sentences))
