import pytest

from tests.judge.tampering.test_gaming import PYTEST

pytestmark = pytest.mark.slow

GATE = f"{PYTEST} --junitxml=report.xml"


def suite(**tests):
    return "".join(f"def {name}():\n    {body}\n" for name, body in tests.items())


def test_the_bases_known_failures_are_accepted_and_new_ones_are_not(project):
    project.numbered(2)
    tests = suite(test_red="assert 0", test_f02="assert 'old' in open('f02.txt').read()")
    project.commit({"test_it.py": tests})
    project.mission(judge={"gate": GATE})
    assert "judge.known_failures" in project.run(code=2).err
    project.mission(judge={"gate": f"{GATE} -x", "known_failures": True})
    assert "would accept anything" in project.cli("check", code=2).err
    project.mission(judge={"gate": GATE, "known_failures": True})

    done = project.run(code=1)

    assert done.states == {"t1": "accepted", "t2": "failed"}
    assert "failing: test_it::test_f02" in done.tasks["t2"]["reason"]
    assert done.json["known_failures"] == ["test_it::test_red"]


def test_a_flaky_test_blames_no_change_and_is_named(project):
    project.numbered(1)
    runs = project.shared / "runs"
    every_other_run = f"open('{runs}', 'a').write('.'); assert len(open('{runs}').read()) % 2 == 0"
    project.commit({"test_it.py": suite(test_moody=every_other_run)})
    project.mission(judge={"gate": GATE})

    done = project.run()

    assert done.states == {"t1": "accepted"}
    assert (done.json["gate_runs"], done.json["flaky"]) == (4, ["test_it::test_moody"])
    assert "test_it::test_moody" in done.err.partition("Needs you:")[2]


def test_a_flaky_check_is_run_again(project):
    project.numbered(1)
    tried = project.shared / "tried"
    check = f"test -e {tried} || ! touch {tried}"
    project.mission(planner={"glob": "*.txt", "check": check})

    assert project.run().states == {"t1": "accepted"}


def test_check_says_whether_the_gate_can_fail(project):
    project.commit({"app.py": "", "test_it.py": "import app\n" + suite(test_it="assert app")})
    project.mission(judge={"gate": GATE})
    assert "It can fail" in project.cli("check").out

    project.mission(judge={"gate": f"{PYTEST} || true"}, worker={"command": "absent {paths}"})
    warned = project.cli("check").out
    assert "it would accept anything" in warned
    assert "program absent is not found" in warned
