"""Reads a task file: nightcrew's own list, a `feature_list.json`, or Ralph's `prd.json`."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from common.base.text import one_line
from common.domain.mission.section import Text
from common.domain.mission.task import Task
from nightcrew.project.inputs import backlog, json_text, schema, text_file, values
from nightcrew.project.inputs.flaw import Flaw, Where, nearest
from planner.planning import validate

MAX_BYTES = 64 << 20
MAX_TASKS = 100_000

_PROBLEMS_SHOWN = 5
_STORIES = ("userStories", "stories")
_LISTS = (*_STORIES, "features", "feature_list", "tasks", "items", "tests", "requirements")
_GROUPS = ("phases", "epics", "categories", "milestones", "sprints", "modules")
_THEIR_FILES = ("feature_list.json", "feature-list.json", "prd.json")
_EXAMPLE = '[{"title": "Port the API client", "paths": ["src/api.py"]}]'
_DIALECT = schema.Dialect(
    table="an object in {braces}",
    examples={"title": '"title": "Port the API client"'},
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


class Listing(NamedTuple):
    tasks: tuple[Task, ...]
    # Sentences on what the file says to no effect.
    remarks: tuple[str, ...] = ()


class _Found(NamedTuple):
    # The entries of each list, by the list's place in the file.
    lists: dict[Where, list[object]]
    unused_keys: list[str]


def read(path: Path) -> Listing:
    """The tasks have their paths as written: `validate.resolve` comes next."""
    text = text_file.read(path, "task file", MAX_BYTES)
    if not text.strip():
        raise text_file.error(path, None, f"The task file is empty. Write a list like {_EXAMPLE}.")
    document = json_text.parse(path, text)
    found = _Found({}, [])
    try:
        _find_lists(document, (), found)
        if (size := sum(map(len, found.lists.values()))) > MAX_TASKS:
            fault = f"The file has {size:,} tasks, and the limit is {MAX_TASKS:,}."
            raise Flaw(next(iter(found.lists)), f"{fault} Split it over several missions.")
        values.check(document)
        return _listing(path, text, found)
    except Flaw as flaw:
        message = flaw.message
        for top in found.lists:
            if flaw.where[: len(top)] == top and len(flaw.where) > len(top):
                message = f"Entry {int(flaw.where[len(top)]) + 1}: {message}"
        raise text_file.error(path, json_text.line_of(text, flaw.where), message) from None


def _find_lists(value: object, where: Where, found: _Found) -> None:
    if isinstance(value, list):
        found.lists[where] = value
        return
    given = value if isinstance(value, dict) else {}
    groups = (key for key in _spelt(_GROUPS, given) if not where and _holds_lists(given[key]))
    keys = sorted(_spelt(_LISTS, given), key=lambda key: not isinstance(given[key], list))
    if key := next(iter(keys), None):
        if not isinstance(given[key], list):
            fault = f"{key} must be a list. Put its entries in [square brackets]."
            raise Flaw((*where, key), fault)
        found.lists[*where, key] = given[key]
    elif key := next(groups, None):
        for position, group in enumerate(given[key]):
            _find_lists(group, (key, position), found)
    elif near := nearest("userStories", islice(given, 100), cutoff=0.75):
        raise Flaw((near,), f'Unknown key "{one_line(near)}". Did you mean userStories?')
    else:
        raise Flaw(
            where,
            "A task file is a JSON list, or an object that has one under features, userStories "
            f"or tasks. Write it like {_EXAMPLE}.",
        )
    found.unused_keys.extend(other for other in given if other != key)


def _spelt(names: Sequence[str], given: dict[str, object]) -> Iterator[str]:
    """Those of the names that are keys, as the file spells them."""
    spellings = {backlog.plain(key): key for key in given}
    return (spellings[name] for name in map(backlog.plain, names) if name in spellings)


def _holds_lists(groups: object) -> bool:
    return isinstance(groups, list) and {True} == {
        isinstance(group, dict) and any(_spelt(_LISTS, group)) for group in groups
    }


def _listing(path: Path, text: str, found: _Found) -> Listing:
    given = {
        (*top, position): entry
        for top, entries in found.lists.items()
        for position, entry in enumerate(entries)
    }
    keys = {key for entry in given.values() if isinstance(entry, dict) for key in entry}
    top, facts = next(iter(found.lists)), backlog.facts_among(keys)
    stories = bool(top and any(_spelt(_STORIES, {str(top[-1]): None})))
    theirs = (
        top
        or path.name.lower() in _THEIR_FILES
        or facts & {"passes", "status"}
        or "acceptanceCriteria" in keys
        or ("description" in keys and "title" not in keys)
    )
    # The other formats ignore extra keys, so a list that uses one of these is never taken for them.
    if not stories and (not theirs or keys & {"paths", "check", "after"}):
        listed = [schema.convert(entry, _Listed, _DIALECT, at) for at, entry in given.items()]
        tasks = _from_list(listed)
        _require_sound(path, text, tasks, [*given], ())
        return Listing(tuple(tasks), tuple(backlog.remarks((), (), found.unused_keys)))
    entries = [backlog.BacklogItem(where, entry) for where, entry in given.items()]
    ids = _ids(entries)
    tasks = backlog.linked(entries, ids)
    _require_sound(path, text, tasks, [*given], entries)
    # Ralph works through stories one at a time, and later ones rely on that.
    chain = stories or {"acceptanceCriteria", "passes"} <= keys
    return Listing(
        backlog.ordered(tasks, entries, chain=chain),
        tuple(backlog.remarks(entries, ids, found.unused_keys)),
    )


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


def _heading(title: str) -> str:
    """A title heads a commit and a row on the screen, so it is one plain line."""
    return one_line(title, len(title))


def _ids(entries: Sequence[_Listed | backlog.BacklogItem]) -> list[str]:
    """An entry with no id is named by its position, unless another entry claims that name."""
    given = {str(entry.id) for entry in entries if entry.id is not None}
    names = [f"t{n}" if entry.id is None else str(entry.id) for n, entry in enumerate(entries, 1)]
    taken = set(names)
    spare = (name for n in count(1) if (name := f"t{n}") not in taken)
    return [
        next(spare) if entry.id is None and name in given else name
        for name, entry in zip(names, entries, strict=True)
    ]


def _require_sound(
    path: Path,
    text: str,
    tasks: Sequence[Task],
    places: Sequence[Where],
    entries: Sequence[backlog.BacklogItem],
) -> None:
    """`entries` know the file's own names for the fields, if it is in another tool's format."""
    problems, shown = validate.problems(tasks), []
    for position, field, sentence in islice(problems, _PROBLEMS_SHOWN):
        key = entries[position].key_of(field) if entries else field
        line = json_text.line_of(text, (*places[position], key))
        shown.append((line, sentence.replace(f"out of {field}.", f"out of {key}.")))
    if not shown:
        return
    (line, first), *others = shown
    sentences = [first, *(f"Also, line {line}: {sentence}" for line, sentence in others)]
    if rest := sum(1 for _ in problems):
        sentences.append(f"And {rest:,} more.")
    raise text_file.error(path, line, "\n".join(sentences))
