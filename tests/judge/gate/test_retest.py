"""Probes with the real runners, in the real sandbox."""

import json
import sys

import pytest

from common.domain.mission.mission import JudgeSpec
from common.domain.mission.task import FailedTest
from judge.gate.retest import retest_for
from tests.runners import PYTEST, edit, require, workspace_of

pytestmark = pytest.mark.slow

ODD = "it's $(touch pwned) a.*(b|c) [x] #1"
PYTHON = {
    "lib.py": "VALUE = 1\n",
    "tests/test_a.py": f"""\
import pytest, lib
@pytest.mark.parametrize("word", ["a - b", {ODD!r}])
def test_words(word):
    assert lib.VALUE == 2, "own words"
class TestIt:
    def test_parts(self, subtests):
        with subtests.test(part=1):
            assert lib.VALUE == 2, "own words"
def test_fine(): pass
@pytest.mark.skip
def test_skipped(): pass
""",
    "doc.py": '"""\n>>> import lib; lib.VALUE  # own words\n2\n"""\n',
    "pytest.ini": "[pytest]\npythonpath = .\n",
}
PYTHON_IDS = {
    "tests/test_a.py::test_words[a - b]": "tests/test_a.py",
    f"tests/test_a.py::test_words[{ODD}]": "tests/test_a.py",
    "tests/test_a.py::TestIt::test_parts": "tests/test_a.py",
}
SUITE = f"""
describe("sums", () => {{
  it({json.dumps(ODD)}, () => assert.equal(value, 2, "own words"));
  it("fine", () => {{}});
  it.skip("skipped", () => {{}});
}});
it("top", () => assert.equal(value, 2, "own words"));
"""
COMMONJS = "const assert = require('assert'), value = require('../lib.js');"


def read_from(files):
    return lambda path: files.get(path, "")


def package(script):
    return json.dumps({"name": "it", "version": "1.0.0", "scripts": {"test": script}})


async def failing(workspace, files):
    judge = workspace.run_spec.mission.judge
    retest = retest_for(judge, read_from(files))
    outcome = await workspace.perform("gate", judge.gate)
    print(outcome.output)
    return retest, retest.failed_tests(outcome.output, workspace.worktree.root)


async def probed(retest, workspace, tests):
    earlier = len(workspace.commands)
    probe = await retest.probe(workspace, tests)
    for ran in workspace.commands[earlier:]:
        print(ran.command, ran.output, sep="\n")
    assert [ran.purpose for ran in workspace.commands[earlier:]] == ["probe"] * probe.runs
    assert not (workspace.worktree.root / "pwned").exists()
    return probe


async def search(project, files, gate, expected, source, absent, whole):
    """`source` says 1 where the tests want 2. `whole` is what fails when it cannot be loaded."""
    async with workspace_of(project, files, gate=gate) as workspace:
        retest, failures = await failing(workspace, files)
        assert {test.id: test.file for test, _ in failures} == expected
        assert all("own words" in text for _, text in failures)
        tests = [test for test, _ in failures]
        ids = tuple(test.id for test in tests)

        red = await probed(retest, workspace, tests)
        assert (red.passed, red.failed, red.runs, red.failure.cause) == ((), ids, 1, "gate")
        assert "own words" in red.failure.output

        edit(workspace, source, "= 1", "= )(")
        unloaded = await probed(retest, workspace, tests)
        assert (unloaded.passed, unloaded.failed) == ((), ids)
        wholes = [test for test, _ in (await failing(workspace, files))[1]]
        assert whole in [test.id for test in wholes]

        edit(workspace, source, "= )(", "= 2")
        others = [FailedTest(name, tests[-1].file) for name in absent]
        green = await probed(
            retest, workspace, [*tests, *others, FailedTest("gone.x::a", "gone.x")]
        )
        assert (green.passed, green.failed, green.failure) == (ids, (), None)
        assert whole in (await probed(retest, workspace, wholes)).passed


async def test_pytest(project):
    absent = ["tests/test_a.py::test_skipped", "tests/test_a.py::test_words[gone]"]
    gate = f"{PYTEST} -q --color=yes --doctest-modules doc.py tests"
    expected = {"doc.py::doc": "doc.py"} | PYTHON_IDS
    await search(project, PYTHON, gate, expected, "lib.py", absent, "tests/test_a.py")


@pytest.mark.parametrize(
    "gate",
    [
        f"{PYTEST} -v -n 2 --cov=lib --cov-fail-under=100",
        f"{PYTEST} --tb=no -rN --junitxml=report.xml",
        f"A=b uv run --offline --no-project --python {sys.executable} python -m pytest",
    ],
)
async def test_pytest_in_a_folder_however_it_prints(project, gate):
    require(project, "uv")
    files = {f"sub/{name}": text for name, text in PYTHON.items()}
    async with workspace_of(project, files, gate=f"cd sub && {gate}") as workspace:
        retest, failures = await failing(workspace, files)
        assert {test.id: test.file for test, _ in failures} == dict.fromkeys(
            PYTHON_IDS, "sub/tests/test_a.py"
        )
        assert all("own words" in text for _, text in failures)
        edit(workspace, "sub/lib.py", "1", "2")
        probe = await probed(retest, workspace, [test for test, _ in failures])
        assert (set(probe.passed), probe.runs) == (set(PYTHON_IDS), 1)


async def test_a_crash_fails_only_the_test_that_crashes(project):
    files = {"test_a.py": "import os\ndef test_a(): pass\ndef test_b(): os.abort()\n"}
    async with workspace_of(project, files, gate=PYTEST) as workspace:
        tests = [FailedTest(f"test_a.py::test_{name}", "test_a.py") for name in "ab"]
        probe = await probed(
            retest_for(workspace.run_spec.mission.judge, read_from({})), workspace, tests
        )
    assert (probe.passed, probe.failed) == ((tests[0].id,), (tests[1].id,))


async def test_unittest(project):
    files = {
        "lib.py": "VALUE = 1\n",
        "tests/test_a.py": '''\
import unittest, lib
class A(unittest.TestCase):
    def test_one(self):
        """Has a description."""
        print("noise", flush=True)
        self.assertEqual(lib.VALUE, 2, "own words")
    def test_parts(self):
        for part in (1, 2):
            with self.subTest(part=part):
                self.assertEqual(lib.VALUE, 2, "own words")
    def test_skipped(self): self.skipTest("no")
class B(unittest.TestCase):
    @classmethod
    def setUpClass(cls): assert lib.VALUE == 2, "own words"
    def test_b(self): pass
''',
    }
    ids = ("test_a.A.test_one", "test_a.A.test_parts", "test_a.B")
    gate = f"{sys.executable} -m unittest discover -s tests"
    absent = ["test_a.A.test_skipped", "test_a.A.test_on"]
    expected = dict.fromkeys(ids, "tests/test_a.py")
    await search(project, files, gate, expected, "lib.py", absent, "test_a")


@pytest.mark.parametrize(
    ("gate", "script", "imports", "separator"),
    [
        ("npm test", "jest --ci --colors --coverage test", COMMONJS, " \u203a "),
        (
            "pnpm test",
            "vitest --globals",
            "import assert from 'assert'; import value from '../lib.js';",
            " > ",
        ),
        (
            "yarn test",
            "node --test",
            COMMONJS + "const {describe, it} = require('node:test');",
            " > ",
        ),
        (
            "node --test --test-reporter=spec test/",
            "",
            COMMONJS + "const {describe, it} = require('node:test');",
            " > ",
        ),
    ],
    ids=["jest", "vitest", "node", "node-spec"],
)
async def test_javascript(project, gate, script, imports, separator):
    require(project, "npm", "jest", "vitest", "pnpm", "yarn")
    file = "test/a.test.js"
    files = {
        "package.json": package(script),
        "lib.js": "module.exports = 1;",
        file: imports + SUITE,
    }
    expected = dict.fromkeys((f"{file}::sums{separator}{ODD}", f"{file}::top"), file)
    absent = [f"{file}::sums{separator}skipped", f"{file}::gone"]
    await search(project, files, gate, expected, "lib.js", absent, file)


GO = {
    "go.mod": "module example.com/it\n\ngo 1.19\n",
    "sum/lib.go": "package sum\n\nvar Value = 1\n",
    "sum/a_test.go": """\
package sum
import "testing"
func TestParts(t *testing.T) {
    t.Run("a (b) $x", func(t *testing.T) { if Value != 2 { t.Fatal("own words") } })
    t.Run("fine", func(t *testing.T) {})
}
func TestSkipped(t *testing.T) { t.Skip() }
func TestPanics(t *testing.T) { if Value != 2 { panic("own words") } }
func TestLast(t *testing.T) {}
""",
}


@pytest.mark.parametrize("gate", ["go test ./...", "go test -json -timeout 60s ./..."])
async def test_go(project, gate):
    require(project, "go")
    name = "example.com/it/sum"
    ids = (f"{name}::TestParts/a_(b)_$x", f"{name}::TestPanics")
    absent = [f"{name}::TestSkipped", f"{name}::TestGone"]
    await search(project, GO, gate, dict.fromkeys(ids, "sum/a_test.go"), "sum/lib.go", absent, name)


async def test_a_panic_in_go_does_not_hide_the_tests_after_it(project):
    require(project, "go")
    tests = [FailedTest(f"example.com/it/sum::Test{name}") for name in ("Panics", "Last")]
    async with workspace_of(project, GO, gate="go test ./...") as workspace:
        probe = await probed(
            retest_for(workspace.run_spec.mission.judge, read_from({})), workspace, tests
        )
    assert probe[:3] == ((tests[1].id,), (tests[0].id,), 2)


async def test_cargo(project):
    require(project, "cargo")
    files = {
        "Cargo.toml": '[package]\nname = "it"\nversion = "1.0.0"\nedition = "2021"\n',
        "src/value.rs": "pub const VALUE: u8 = 1;\n",
        "src/lib.rs": '/// ```\n/// assert!(it::value::VALUE == 2, "own words");\n/// ```\n'
        "pub mod value;\n"
        '#[test] fn one() { assert!(value::VALUE == 2, "own words"); }\n'
        "#[test] #[ignore] fn skipped() {}\n",
    }
    expected = {"one": "src/lib.rs", "src/lib.rs - value": "src/lib.rs"}
    gate = "cargo test -q --no-fail-fast"
    await search(project, files, gate, expected, "src/value.rs", ["skipped", "on"], "cargo build")


async def test_a_silent_command_is_run_for_one_test_at_a_time_when_it_fails(project):
    files = {"run": 'for name; do test "$name" != "$(cat bad)" || exit 1; done', "bad": ODD}
    tests = [FailedTest("good"), FailedTest(ODD)]
    async with workspace_of(project, files, gate="make test", retest="sh run {tests}") as workspace:
        retest = retest_for(workspace.run_spec.mission.judge, read_from(files))
        assert (await probed(retest, workspace, tests))[:3] == (("good",), (ODD,), 3)
        assert (await probed(retest, workspace, tests[:1]))[:4] == (("good",), (), 1, None)


@pytest.mark.parametrize("given", ["{tests}", "{files}"])
async def test_a_users_command_is_read_as_its_runner_prints(project, given):
    files = PYTHON | {"run": f"{PYTEST} -q"}
    async with workspace_of(
        project, files, gate="sh run", retest=f"{PYTEST} -q {given}"
    ) as workspace:
        retest, failures = await failing(workspace, files)
        fine = FailedTest("tests/test_a.py::test_fine", "tests/test_a.py")
        probe = await probed(retest, workspace, [fine, *(test for test, _ in failures)])
    assert (probe.passed, set(probe.failed)) == ((fine.id,), set(PYTHON_IDS))


async def test_a_users_command_that_ran_no_test_passes_none(project):
    require(project, "go")
    async with workspace_of(
        project, GO, gate="make", retest="go test ./... -run {tests}"
    ) as workspace:
        retest = retest_for(workspace.run_spec.mission.judge, read_from({}))
        assert (await probed(retest, workspace, [FailedTest("TestGone")]))[:4] == ((), (), 1, None)


SCRIPTS = {
    "package.json": json.dumps(
        {
            "scripts": {
                "pretest": "tsc",
                "test": "npm run lint && npm run unit",
                "lint": "eslint .",
                "unit": "c8 --check-coverage --lines 90 node --test test/",
                "loop": "npm run loop",
            }
        }
    ),
    "pytest.ini": "[pytest]\n",
    "sub/pytest.ini": "[pytest]\naddopts = -n auto --cov\n",
}


@pytest.mark.parametrize(
    ("gate", "ending"),
    [
        ("ruff check . && pytest -xq -p a -c b.ini -k 'x or y' tests", "pytest -p a -c b.ini ..."),
        ("make build; poetry run pytest --maxfail 1", "make build; poetry run pytest ..."),
        ("uv run --with pytest pytest", "uv run --with pytest pytest ..."),
        ("A='b c' .venv/bin/python -W error -m pytest", "python -W error -m pytest ..."),
        ("cd sub && pytest", "cd sub && pytest -n0 --no-cov ..."),
        ("npx jest --bail -t x --config a.js src", "npx jest --config a.js ..."),
        ("go vet ./... && go test --race -run X -failfast ./...", "go test --race ..."),
        ("cargo test -p a name -- --ignored", "cargo test -p a --no-fail-fast -- --ignored ..."),
        ("npm test", '&& tsc && export PATH="$PWD/node_modules/.bin:$PATH" && node --test ...'),
    ],
)
def test_a_probe_keeps_the_gates_options_and_builds_but_not_its_selection(gate, ending):
    (form,) = retest_for(JudgeSpec(gate), read_from(SCRIPTS)).forms
    assert form.endswith(ending)
    assert not any(linter in form for linter in ("ruff", "vet", "lint"))


@pytest.mark.parametrize(
    "gate",
    [
        *("make test", "echo pytest", "pytest || true", "pytest > log", "cd $X && pytest"),
        *("for d in a b; do pytest; done", "npm run loop", "npm test --workspaces", "pytest 'a"),
        *("uv run --directory sub pytest", "pnpm -r test", "uv pip install pytest"),
    ],
)
def test_a_gate_that_is_not_understood_has_no_probes(gate):
    assert retest_for(JudgeSpec(gate), read_from(SCRIPTS)) is None


def test_probes_can_be_turned_off():
    assert retest_for(JudgeSpec("pytest", retest=False), read_from({})) is None
