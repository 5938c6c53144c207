"""Plans are checked in sentences, and quickly however large they are."""

import fnmatch
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.domain.mission.task import Task
from planner.planning.validate import glob, normal, out_of_scope, resolve, structure

TRACKED = (
    ".github/ci.yml",
    "README.md",
    "app/[id]/page.tsx",
    "app/i/page.tsx",
    "café.md",
    "odd*/x",
    "src/a.py",
    "src/b.js",
    "src/deep/c.py",
    "src2/d.py",
    "tests/contract/test_api.py",
    "tests/test_a.py",
)


def task(name="a", *, paths=(), after=()):
    return Task(name, "A title", paths=tuple(paths), after=tuple(after))


def scope_problems(*paths, allow=(), protect=(), within=()):
    tasks = [task(paths=paths)]
    return out_of_scope(tasks, allow=allow, protect=protect, within=within, tracked=TRACKED)


@pytest.mark.parametrize("path", ["a/b", "./a//b/", "a/x/../b", "a/./b/."])
def test_a_path_has_one_normal_form(path):
    assert normal(path) == "a/b"


@pytest.mark.parametrize(
    "path", ["a b", 'it\'s "x"', "$(rm x)", "[id]", "-rf", "é/日本", ".gitignore", "..a", "a\nb"]
)
def test_odd_names_are_just_paths(path):
    assert normal(path) == path


@pytest.mark.parametrize(
    "path", ["", ".", "a/..", "/etc", "//a", "..", "a/../../b", ".git", "x/.GIT/config", "a\0"]
)
def test_places_outside_the_work_tree_have_no_normal_form(path):
    assert normal(path) is None


def test_a_diamond_is_sound():
    tasks = [task("d", after="bc"), task("b", after="a"), task("c", after="a"), task("a")]
    assert structure(tasks) == []


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        ([Task("a", " ")], "blank title"),
        ([task(" ")], "blank id"),
        ([task("x" * 101)], "100 or fewer"),
        ([task("a\nb")], "control character"),
        ([task("a\x1b[0m")], "control character"),
        ([task(), task()], "same id as task number 1"),
        ([task(after="a")], "after itself"),
        ([task("base"), task(after=["Bsae"])], 'Did you mean "base"?'),
        ([task("a", after="b"), task("b", after="a")], "a -> b -> a"),
        ([task("x", after="a"), task("a", after="b"), task("b", after="a")], ": a -> b -> a."),
        ([task(paths=["."])], "leave paths out"),
        ([task(paths=["/etc/passwd"])], "is absolute"),
        ([task(paths=["../x"])], "leads out"),
        ([task(paths=[".git/hooks"])], "inside .git"),
    ],
)
def test_each_structural_fault_gives_one_sentence(tasks, words):
    (problem,) = structure(tasks)
    assert words in problem


def test_a_chain_of_100000_tasks_is_checked_and_its_cycle_shown_briefly():
    chain = [task(f"t{n}", after=[f"t{n + 1}"]) for n in range(99_999)]
    assert structure([*chain, task("t99999")]) == []
    (problem,) = structure([*chain, task("t99999", after=["t0"])])
    assert "t9 -> ... -> t99999 -> t0" in problem


def test_many_unknown_ids_take_linear_time():
    started = time.process_time()
    assert len(structure([task(f"t{n}", after=[f"u{n}"]) for n in range(20_000)])) == 20_000
    assert time.process_time() - started < 10


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("src/*.py", ["src/a.py"]),
        ("./src/*", ["src/a.py", "src/b.js"]),
        ("*.py", []),
        ("src/**/*.py", ["src/a.py", "src/deep/c.py"]),
        ("src/**.py", ["src/a.py", "src/deep/c.py"]),
        ("src/**", ["src/a.py", "src/b.js", "src/deep/c.py"]),
        ("**/*.yml", [".github/ci.yml"]),
        ("**/README.md", ["README.md"]),
        ("README.md", ["README.md"]),
        ("src*/", ["src", "src2"]),
        ("app/[id]/*.tsx", ["app/[id]/page.tsx"]),
        ("src/[a-c].*", ["src/a.py", "src/b.js"]),
        ("src/[!a].*", ["src/b.js"]),
        ("src/[z-a].*", []),
        ("src/?.py", ["src/a.py"]),
        ("src/*.{js,py}", ["src/a.py", "src/b.js"]),
        ("../*", []),
    ],
)
def test_globs_match_as_in_a_shell(pattern, matches):
    assert glob(pattern, TRACKED) == matches


def matches_by_search(pattern, names):
    if not pattern or not names:
        return not pattern and not names
    if pattern[0] == "**":
        skips = range(len(names) + 1) if pattern[1:] else [len(names)]
        return any(matches_by_search(pattern[1:], names[n:]) for n in skips)
    return fnmatch.fnmatchcase(names[0], pattern[0]) and matches_by_search(pattern[1:], names[1:])


@given(
    st.lists(st.sampled_from(["**", "**", "*", "a", "a*", "*b", "*a*b", "a*a", "?*"]), min_size=1),
    st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=5),
)
def test_glob_agrees_with_an_exhaustive_search(pattern, names):
    assert bool(glob("/".join(pattern), ["/".join(names)])) == matches_by_search(pattern, names)


@pytest.mark.parametrize("pattern", ["*a" * 40 + "b", "**a" * 40 + "b", "{a,b}" * 40 + "*c"])
@pytest.mark.timeout(20)
def test_no_glob_takes_exponential_time(pattern):
    assert glob(pattern, ["a" * 200]) == []


def test_resolving_expands_globs_and_drops_repeats():
    written = task(paths=["./src/a.py", "src/*.py", "new.py", "odd*", "src/"], after="bb")
    assert resolve([written], TRACKED) == (
        (task(paths=["src/a.py", "new.py", "odd*", "src"], after="b"),),
        [],
    )


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("lib/*.py", "matches no tracked file"),
        ("src\\a.py", "backslashes"),
        ("..", "leads out"),
        ("src/a.py ", "spaces around"),
        ("cafe\u0301.md", "accents"),
        ("a/" * 3000, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_path_that_does_not_resolve_never_leaves_a_task_unbounded(path, words):
    (resolved,), (problem,) = resolve([task(paths=[path])], TRACKED)
    assert words in problem
    assert resolved.paths == (path,)


def test_many_globs_over_many_files_take_linear_time():
    tracked = [f"p{n}/a.py" for n in range(100_000)]
    started = time.process_time()
    tasks, problems = resolve([task(f"t{n}", paths=[f"p{n}/*"]) for n in range(5000)], tracked)
    assert not problems
    assert not out_of_scope(tasks, allow=("p*/**",), protect=(), within=(), tracked=tracked)
    assert time.process_time() - started < 10


@pytest.mark.parametrize(
    "path", ["tests/contract", "tests/contract/test_api.py", "tests/contract/n"]
)
def test_a_protected_path_is_out_of_scope(path):
    (problem,) = scope_problems(path, protect=("tests/contract/**",), allow=("tests/**",))
    assert "is protected" in problem


def test_a_folder_that_merely_holds_a_protected_file_is_in_scope():
    assert scope_problems("tests", protect=("tests/contract/**",)) == []


@pytest.mark.parametrize("pattern", ["src/**", "src/", "src", "/src/*"])
def test_allow_covers_a_folder_and_new_files_in_it(pattern):
    assert scope_problems("src/deep", "src/new.py", allow=(pattern,)) == []


def test_allow_covers_the_folder_that_it_names():
    assert scope_problems("src", "docs", allow=("src/**", "docs/**")) == []


@pytest.mark.parametrize(
    ("path", "allow"),
    [
        ("README.md", ("src/**",)),
        ("README.md", ("README.md/**",)),
        ("src2", ("src/**",)),
        ("src", ("src/**", "!src/b.js")),
        ("src2", ("*.py",)),
    ],
)
def test_a_path_that_would_widen_allow_is_out_of_scope(path, allow):
    (problem,) = scope_problems(path, allow=allow)
    assert "repo.allow" in problem


def test_a_replacement_keeps_to_the_replaced_paths_and_allow():
    assert scope_problems("src/a.py", "README.md", within=("src",), allow=("*.md",)) == []
    assert "outside the paths" in scope_problems("src2/d.py", within=("src",))[0]


def test_only_a_replacement_must_name_paths():
    assert scope_problems(allow=("src/**",)) == []
    assert "has no paths" in scope_problems(within=("src",))[0]
