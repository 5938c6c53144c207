"""A failed batch is searched by running only the tests that failed."""

import pytest

from tests.judge.tampering.test_gaming import PYTEST

UNITTEST = "python -S -m unittest"


def suite(**tests):
    """A module for either runner, in which `new(3)` says whether f03.txt has been changed."""
    methods = (f"    def test_{name}(self):\n        {body}\n" for name, body in tests.items())
    return {
        "test_it.py": "import unittest\nSEEN = []\n"
        "def new(number): return 'new' in open(f'f{number:02}.txt').read()\n"
        "class It(unittest.TestCase):\n" + "".join(methods)
    }


def test_pytest_is_probed_with_no_key_and_each_culprit_gets_its_own_failure(project):
    names = [f"m{number:02}.py" for number in range(8)]
    bad = ["m03.py", "m06.py"]
    project.commit(
        {name: f"def f():\n    assert {name not in bad} or 'old' != 'n' + 'ew'\n" for name in names}
        | {f"test_{name}": f"import {name[:-3]}\ndef test_f(): {name[:-3]}.f()\n" for name in names}
    )
    project.mission(planner={"glob": "m*.py"}, judge={"gate": PYTEST})

    done = project.run(code=1)

    assert done.paths("failed") == bad
    assert len(project.landed()) == 6
    assert done.json["probe_runs"] > 0
    assert done.json["gate_runs"] <= 5
    assert "test_m03.py::test_f" in done.tasks["t4"]["reason"]
    assert "m06" not in done.tasks["t4"]["reason"]


def test_judge_retest_false_turns_probes_off(project):
    project.numbered(2)
    project.commit(suite(second="assert not new(2)"))
    project.mission(judge={"gate": UNITTEST, "retest": False})

    done = project.run(code=1)

    assert done.states == {"t1": "accepted", "t2": "failed"}
    assert done.json["probe_runs"] == 0


def test_a_test_that_fails_only_after_another_is_searched_by_whole_runs(project):
    project.numbered(4)
    project.commit(suite(a="SEEN.append(new(2))", b="assert not any(SEEN)"))
    project.mission(judge={"gate": UNITTEST})

    done = project.run(code=1)

    assert done.paths("accepted") == ["f01.txt", "f03.txt", "f04.txt"]
    assert "test_b" in done.tasks["t2"]["reason"]
    assert done.json["probe_runs"] > 0
    assert done.json["flaky"] == []


def test_judge_retest_finds_a_pair_that_fails_only_together_whatever_the_evidence_says(project):
    project.numbered(8)
    project.commit(suite(fine="pass", pair="assert not (new(2) and new(7)), 'see f04.txt'"))
    retest = f"echo {{files}} {{tests}} >> {project.shared}/trace; {UNITTEST} {{tests}}"
    project.mission(judge={"gate": UNITTEST, "retest": retest})

    done = project.run(code=1)

    assert done.paths("failed") in (["f02.txt"], ["f07.txt"])
    assert len(project.landed()) == 7
    assert set(project.trace()) == {"test_it.py test_it.It.test_pair"}
    assert done.json["probe_runs"] == len(project.trace())
    assert done.json["gate_runs"] <= 5


@pytest.mark.slow
def test_a_change_that_makes_a_steady_test_flaky_is_refused(project):
    project.numbered(3)
    runs = project.shared / "runs"
    count = f"open('{runs}', 'a').write('.') and len(open('{runs}').read())"
    project.commit(suite(steady=f"assert not new(2) or ({count}) % 2 == 0"))
    project.mission(judge={"gate": UNITTEST})

    done = project.run(code=1)

    assert done.paths("accepted") == ["f01.txt", "f03.txt"]
    assert "made flaky: test_it.It.test_steady" in done.tasks["t2"]["reason"]


def test_a_change_that_breaks_a_test_only_where_it_runs_by_itself_lands(project):
    project.numbered(4)
    project.commit(suite(a="SEEN.append(1)", b="new(2) and SEEN[0]; assert not new(4)"))
    project.mission(judge={"gate": UNITTEST})

    assert project.run(code=1).paths("failed") == ["f04.txt"]


def test_changes_that_are_bad_for_their_own_reasons_each_show_their_own_failure(project):
    names = [f"m{number}.py" for number in range(4)]
    project.commit({name: f"assert 'old' != 'n' + 'ew', 'in {name}'\n" for name in names})
    project.mission(planner={"glob": "*.py"}, judge={"gate": "python -S -c 'import m0,m1,m2,m3'"})

    closing = project.run(code=1).err.partition("Needs you:")[2]

    assert all(f"AssertionError: in {name}" in closing for name in names[:3])


def test_check_warns_of_a_probe_that_cannot_pass_and_of_a_step_that_known_failures_hide(project):
    files = suite(red="assert 0", fine="import app")
    project.commit(files | {"app.py": ""})
    gate = f"{PYTEST} --junitxml=report.xml; exit $?"
    project.mission(judge={"gate": gate, "known_failures": True, "retest": "pytset {tests}"})

    said = project.cli("check").out

    assert "a probe fails on the base too" in said
    assert "pytset: not found" in said
    assert "the known failures excuse exit code 1" in said
