"""Task files load in each of their formats, and each mistake is named with its line."""

import contextlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from common.base.errors import NightcrewError
from common.domain.mission.task import Task
from nightcrew.project.inputs import task_file

LIST = [
    {"title": "Café"},
    {
        "id": "api",
        "title": "Port",
        "description": "Use httpx.",
        "paths": ["src/api.py"],
        "check": "pytest",
        "after": ["t1"],
        "steps": ["Call it"],
    },
]
FEATURES = [
    {"category": "functional", "description": "Add\na café", "steps": ["Open"], "passes": True},
    {"category": "style", "description": "Blue", "steps": [], "passes": False, "owner": {"a": 1}},
]
PRD = {
    "project": "Shop",
    "branchName": "ralph/shop",
    "userStories": [
        {"id": "C", "title": "Pay", "priority": 10, "passes": False, "notes": "By card."},
        {"id": "A", "title": "Cart", "acceptanceCriteria": ["Adds"], "priority": 1, "notes": ""},
        {"id": "B", "title": "List", "description": "As a café", "priority": 2, "passes": True},
    ],
}
SAMPLES = [
    (
        LIST,
        (
            Task("t1", "Café"),
            Task("api", "Port", "Use httpx.", ("src/api.py",), "pytest", ("t1",), ("Call it",)),
        ),
    ),
    (
        FEATURES,
        (
            Task("t1", "Add a café", "Add\na café", steps=("Open",), done=True),
            Task("t2", "Blue", "Blue"),
        ),
    ),
    (
        PRD,
        (
            Task("A", "Cart", steps=("Adds",)),
            Task("B", "List", "As a café", after=("A",), done=True),
            Task("C", "Pay", "Notes: By card.", after=("A",)),
        ),
    ),
]


@pytest.fixture
def load(tmp_path):
    def load(content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / "tasks.json"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return task_file.read(path).tasks

    return load


@pytest.fixture
def refusal(load):
    def refusal(content):
        with pytest.raises(NightcrewError, match=r"tasks\.json") as caught:
            load(content)
        return str(caught.value)

    return refusal


@pytest.mark.parametrize(("document", "tasks"), SAMPLES, ids=["list", "features", "prd"])
def test_each_format_loads_however_it_was_saved(load, save, document, tasks):
    assert load(save("\n" + json.dumps(document, indent="\t", ensure_ascii=False))) == tasks


def test_default_ids_follow_position_and_avoid_given_ones(load):
    tasks = load([{"title": "a"}, {"id": "t1", "title": "b"}, {"title": "c"}])
    assert [task.id for task in tasks] == ["t2", "t1", "t3"]


def test_numbers_nulls_and_single_strings_read_as_meant(load):
    first = {"id": 1, "title": "a", "paths": "x", "check": "", "description": None}
    assert load([first, {"id": 2.0, "title": "b", "after": 1}]) == (
        Task("1", "a", paths=("x",)),
        Task("2", "b", after=("1",)),
    )


def test_a_title_becomes_one_plain_line(load):
    entry = {"title": " \x1b[32mPort\x1b[0m\nthe\u00a0API\t"}
    assert load([entry]) == load({"userStories": [entry]}) == (Task("t1", "Port the API"),)


def test_an_empty_list_has_no_tasks(load):
    assert load([]) == ()


def test_features_load_from_inside_an_object(load):
    assert load({"features": FEATURES}) == load(FEATURES)


def shape(tasks):
    return [f"{t.id}{'!' * t.done}{''.join('<' + name for name in t.after)}" for t in tasks]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([{"id": 2, "dependencies": [1]}, {"id": 1, "dependencies": []}], ["1", "2<1"]),
        ([{"id": "b", "depends_on": "First"}, {"id": "a", "name": "First"}], ["a", "b<a"]),
        ([{}, {"dependencies": [0]}], ["t1", "t2<t1"]),
        ([{}, {"dependencies": [1]}], ["t1", "t2<t1"]),
        ([{"id": 1}, {"id": 2}, {"id": 3, "depends_on_indices": [1]}], ["1", "2", "3<2"]),
        ([{"priority": p} for p in ("low", "P1", "Critical", "2")], ["t3", "t2", "t4", "t1"]),
        ([{"status": s} for s in ("Done", "passing", "not-started")], ["t1!", "t2!", "t3"]),
        ([{"status": "done", "passes": False}, {"completed": True}], ["t1", "t2!"]),
        ([{"passes": True, "dependencies": ["archived"]}], ["t1!"]),
        ([{"id": "a", "status": "cancelled"}, {"id": "b", "blockedBy": ["a"]}], ["b"]),
    ],
)
def test_features_keep_their_order_and_progress(load, entries, expected):
    features = [{"description": "Do it"} | entry for entry in entries]
    assert shape(load(features)) == shape(load({"features": features})) == expected


def test_a_story_waits_for_its_dependencies_whatever_its_priority(load):
    stories = [
        {"id": "pay", "title": "Pay", "priority": 1, "dependsOn": ["cart"]},
        {"id": "list", "title": "List", "priority": 2, "status": "done"},
        {"id": "cart", "title": "Cart", "priority": 3},
        {"id": "mail", "title": "Mail", "priority": 4},
    ]
    assert shape(load({"user_stories": stories})) == ["list!", "cart", "pay<cart", "mail<pay"]


def test_phases_and_steps_that_are_objects_are_read(load):
    step = {"id": "AC1", "text": "Adds", "expected": "one row", "passes": False}
    phases = [{"features": [{"name": name, "acceptance_criteria": [step]}]} for name in "ab"]
    assert load({"phases": phases}) == tuple(
        Task(id, name, steps=("Adds; expected: one row",))
        for id, name in (("t1", "a"), ("t2", "b"))
    )


def test_a_long_feature_gets_a_short_title(load):
    (task,) = load([{"description": "word " * 100, "passes": False}])
    assert (len(task.title), len(task.description)) == (100, 500)


def test_stories_with_no_priority_keep_their_order(load):
    tasks = load({"userStories": [{"title": "a"}, {"title": "b"}]})
    assert tasks == (Task("t1", "a"), Task("t2", "b", after=("t1",)))


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('{"titel": "x"}', 'Entry 2: Unknown key "titel". Did you mean title?'),
        ('{"title": "x", "depends_on": []}', "Did you mean after?"),
        ('{"title": "x", "paths": ["a"], "passes": true}', 'Unknown key "passes"'),
        ('{"id": "x"}', "Entry 2: title is missing"),
        ('{"title": null}', "title is missing"),
        ('{"title": " "}', "title is blank"),
        ('{"title": 3}', "must be text in quotes, not the number 3"),
        ('{"title": "x", "id": true}', "not true"),
        ('{"title": "x", "paths": [null]}', "Each item of paths"),
        ('"x"', "must be an object"),
        ('{"title": "x", "title": "y"}', '"title" is set twice'),
        ('{"title": "\\ud800"}', "surrogate"),
        ('{"title": "x", "check": "\\u0000"}', "NUL"),
        ('{"title": "x", "id": NaN}', "finite"),
        ('{"title": "x", "id": "base"}', "same id"),
        ('{"title": "x", "after": ["bsae"]}', 'Did you mean "base"?'),
        ('{"title": "x", "paths": ["../x"]}', "leads out"),
        ('{"title": "x"},', "column 15"),
        ('{"title": "x",}', "Remove the comma"),
        ("{'title': 'x'}", "double quotes"),
        ('{title: "x"}', "Put the key"),
        ("// note", "no comments"),
        ("{\u201ctitle\u201d: 1}", "curly quotes"),
        ('{"title": "a\\d"}', "Double each backslash"),
        ('{"title": "x"', "Add the comma or bracket"),
    ],
)
def test_a_mistake_is_named_with_its_line(refusal, entry, words):
    ending = "]" if entry == '{"title": "x"' else "\n]"
    message = refusal(f'[\n{{"id": "base", "title": "[,{{"}},\n{entry}{ending}')
    assert "line 3:" in message
    assert words in message


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (" \n", "is empty"),
        ("[", "ends too soon"),
        ("3", "is a JSON list"),
        ({"work": LIST}, "is a JSON list"),
        ('{"title": "a"}\n{"title": "b"}', "in one list"),
        ({"userStorys": []}, "Did you mean userStories?"),
        ({"userStories": {}}, "must be a list"),
        ({"userStories": [{"title": "a", "acceptanceCritera": []}]}, "acceptanceCriteria?"),
        ([{"description": "a", "passes": "nearly"}], "passes must be true or false"),
        ([{"category": "x", "description": "a", "pases": True}], "Did you mean passes?"),
        ([{"passes": False}], "no title and no description"),
        ([{"description": "a", "deps": ["b"]}], "no task has that id"),
        ([{"description": "a", "deps": [["b"]]}], "deps must list ids"),
        ({"stories": [{"id": a, "name": a, "deps": b} for a, b in ("ab", "ba")]}, "out of deps"),
        ([{"description": "a", "deps": d} for d in ([], [], [], [1])], "count from 0 or from 1"),
        ([{"id": a, "title": a, "after": b} for a, b in ("ab", "ba")], "a -> b -> a"),
        ([{"id": "a", "title": "a"}] * 10, "And 4 more."),
    ],
)
def test_a_file_of_the_wrong_shape_says_what_is_expected(refusal, document, words):
    assert words in refusal(document)


@pytest.mark.slow
def test_the_most_tasks_allowed_load_and_one_more_is_refused(load, refusal):
    stories = [{"title": "a"}] * task_file.MAX_TASKS
    assert load({"userStories": stories})[-1].after == ("t99999",)
    assert "the limit is 100,000" in refusal([*stories, {"title": "a"}])


@pytest.mark.parametrize("depth", [40, 900, 1_000_000])
def test_deep_nesting_is_refused(refusal, depth):
    assert "levels deep" in refusal("[" * depth + "]" * depth)


KEYS = st.sampled_from(
    [
        *("id", "title", "description", "paths", "after", "passes", "priority", "userStories"),
        *("status", "dependsOn", "steps", "phases", "features", "\ud800"),
    ]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    )
)
def test_no_document_gives_a_traceback(load, document):
    with contextlib.suppress(NightcrewError):
        load(json.dumps(document))
