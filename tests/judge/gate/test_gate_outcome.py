"""Real runners' JUnit reports, read as the runners mean them."""

import pytest

from judge.gate.gate_outcome import assess, observe, run_gate
from judge.gate.retest import retest_for
from tests.runners import PYTEST, edit, require, workspace_of

KNOWN = {"junit": "*.xml", "known_failures": True}
JEST = "node_modules/.bin/jest --reporters=default --reporters=jest-junit"
NODE = (
    "node --test --test-reporter=tap --test-reporter-destination=stdout "
    "--test-reporter=junit --test-reporter-destination=report.xml"
)
IMPORTS = "const {describe, it} = require('node:test');"


def works(value):
    return f"it('works', () => require('assert').ok({value}));"


@pytest.mark.parametrize(
    ("gate", "first", "second"),
    [
        (JEST, works("!'red'"), works("'green'")),
        (
            NODE,
            IMPORTS + "describe('a', () => {" + works("!'red'") + "});",
            IMPORTS + "describe('b', () => {" + works("'green'") + "});",
        ),
        (NODE, "", IMPORTS + works("!'red'") + works("'green'")),
        (
            f"{NODE}.a.xml a.test.js; {NODE} b.test.js; exit 1",
            IMPORTS + works("!'red'"),
            IMPORTS + works("'green'"),
        ),
    ],
    ids=["two files", "two suites", "one suite", "two reports"],
)
async def test_a_known_failure_does_not_excuse_another_test_of_its_name(
    project, gate, first, second
):
    require(project, "jest")
    files = {"package.json": '{"name": "it"}', "a.test.js": first, "b.test.js": second}
    async with workspace_of(project, files, gate=gate, **KNOWN) as workspace:
        base = (await run_gate(workspace, None, sets_baseline=True)).baseline
        assert len(base.known) == 1

        async def failure():
            return (await run_gate(workspace, base, sets_baseline=False)).failure

        assert not await failure()
        edit(workspace, "b.test.js", works("'green'"), "it.skip('works', () => {});")
        assert "gone or skipped" in (await failure()).reason
        edit(workspace, "b.test.js", "it.skip('works', () => {});", works("false"))
        assert "works (" in (await failure()).reason
        edit(workspace, "a.test.js" if first else "b.test.js", "!'red'", "true")
        assert "works (" in (await failure()).reason


@pytest.mark.parametrize(
    ("gate", "file", "text"),
    [
        (
            f"{PYTEST} --junitxml=report.xml",
            "test_it.py",
            "def test_red(): assert 0, 'long known'\ndef test_new(): assert 'green'\n",
        ),
        (
            JEST,
            "a.test.js",
            "describe('a', () => { it('red \\x01\\x1f', () => { throw Error('long known') });"
            "it('new', () => expect('green').toBeTruthy()) });",
        ),
    ],
    ids=["pytest", "jest with control characters"],
)
async def test_only_a_tree_that_sets_the_baseline_has_known_failures(project, gate, file, text):
    require(project, "jest")
    files = {"package.json": '{"name": "it"}', file: text}
    async with workspace_of(project, files, gate=gate, **KNOWN) as workspace:
        observed, run_spec = await observe(workspace), workspace.run_spec
        assert "red" in assess(observed, run_spec, None, sets_baseline=False).failing[0]
        base = assess(observed, run_spec, None, sets_baseline=True).baseline

        edit(workspace, file, "'green'", "0")
        observed = await observe(workspace)
        result = assess(observed, run_spec, base, sets_baseline=False)
        retest = retest_for(run_spec.mission.judge, lambda path: "")
        failures = retest.failed_tests(observed.outcome.output, workspace.worktree.root)

    assert [("red" in t.id, result.tolerated(t)) for t, _ in failures] == [
        (True, True),
        (False, False),
    ]
    assert result.failure.output.partition("\n")[0].endswith("new")


async def test_a_failing_todo_is_no_failure(project):
    require(project, "node")
    todo = "it('later', {todo: true}, () => { throw Error() });"
    async with workspace_of(
        project, {"a.test.js": IMPORTS + todo + works(1)}, gate=NODE, junit="*.xml"
    ) as workspace:
        result = await run_gate(workspace, None, sets_baseline=False)
    assert (result.failure, result.baseline.passing) == (None, ("test::works",))


@pytest.mark.parametrize(
    ("program", "gate", "files"),
    [
        (
            "gotestsum",
            "gotestsum --junitfile report.xml --rerun-fails --packages ./...",
            {
                "go.mod": "module example.com/it\n\ngo 1.19\n",
                "a_test.go": 'package it\nimport ("os"; "testing")\n'
                'func TestMoody(t *testing.T) { if os.Mkdir("tried", 0700) == nil { t.Fail() } }\n',
            },
        ),
        (
            "pytest",
            f"{PYTEST} --reruns 2 --junitxml=report.xml",
            {"test_a.py": "tries = []\ndef test_moody(): tries.append(1); assert tries[1:]\n"},
        ),
    ],
    ids=["gotestsum", "pytest"],
)
async def test_a_test_that_passes_on_a_rerun_is_one_passing_test(project, program, gate, files):
    require(project, program)
    async with workspace_of(project, files, gate=gate, junit="report.xml") as workspace:
        result = await run_gate(workspace, None, sets_baseline=False)
    assert result.failure is None
    assert (len(result.baseline.passing), result.baseline.known) == (1, ())


async def test_mavens_flaky_test_passes_and_one_that_fails_every_rerun_does_not(project):
    report = """<testsuite name="A">
      <testcase classname="A" name="moody"><flakyFailure message="once"/></testcase>
      <testcase classname="A" name="red"><failure>own words</failure><rerunFailure/></testcase>
    </testsuite>"""
    gate = "cp surefire report.xml; exit 1"
    async with workspace_of(
        project, {"surefire": report}, gate=gate, junit="report.xml"
    ) as workspace:
        result = await run_gate(workspace, None, sets_baseline=False)
    assert result.failing == ("A::red",)
    assert result.failure.output.startswith("Failed: A::red\nown words")
