"""A failure reaches people and workers with its own words first, and its whole output at hand."""

import pytest

from tests.judge.tampering.test_gaming import PYTEST

NOISY = "seq -f 'ok %g - fine' 400; echo 'not ok 401 - the one'; echo '# own words'; "
NOISY += "seq -f 'ok %g - fine' 402 800; false"


@pytest.mark.parametrize("judged_by", ["check", "gate"])
def test_a_failure_in_the_middle_is_shown_everywhere(project, judged_by):
    project.numbered(1)
    project.commit({"run": f"grep -q old f01.txt && exit; {NOISY}"})
    planner = {"glob": "*.txt", "check": "sh run" if judged_by == "check" else None}
    project.mission(planner=planner, judge={"gate": "sh run"})

    done = project.run(code=1)

    assert done.tasks["t1"]["reason"].split("\n")[1:3] == ["Failed: the one", "# own words"]
    assert "The whole output: nightcrew show " in done.err
    for shown in (done.err, project.cli("show", "t1").out, project.cli("report").out):
        assert "Failed: the one" in shown
        assert "# own words" in shown


def test_a_worker_gets_the_failure_and_a_file_with_the_whole_output(project):
    project.numbered(1)
    project.commit({"run": f"grep -q new f01.txt && exit; {NOISY}"})
    keep = f"cp $NIGHTCREW_PROMPT_FILE $NIGHTCREW_PREVIOUS_OUTPUT {project.shared}"
    project.mission(
        planner={"glob": "*.txt", "check": "sh run"},
        worker=[{"command": "echo odd > {paths}"}, {"command": f"{keep}; echo new > {{paths}}"}],
    )

    project.run()

    prompt = (project.shared / "prompt.md").read_text()
    assert "Failed: the one\n# own words" in prompt
    assert "$NIGHTCREW_PREVIOUS_OUTPUT" in prompt
    assert (project.shared / "previous.log").read_text().count(" - fine\n") == 799


@pytest.mark.parametrize(
    "gate",
    [PYTEST, "python -c 'import test_it as t; t.test_1(); t.test_2()' 2>log || ! tail -n 3 log"],
)
def test_the_report_shows_each_of_two_plain_asserts(project, gate):
    project.numbered(2)
    tests = (f"def test_{n}():\n    assert 'old' in open('f0{n}.txt').read()\n" for n in (1, 2))
    project.commit({"test_it.py": "".join(tests)})
    project.mission(judge={"gate": gate})
    project.run(code=1)

    report = project.cli("report").out

    assert "Likewise" not in report
    for n in (1, 2):
        assert f"t{n} (f0{n}.txt)" in report
        assert f"assert 'old' in open('f0{n}.txt')" in report


@pytest.mark.parametrize(
    ("judge", "said"),
    [
        ({"gate": PYTEST}, ["probes, by pytest:", "-p no:cacheprovider", "A probe reproduces"]),
        ({"gate": PYTEST, "retest": "true {tests}"}, ["by judge.retest", "does not reproduce"]),
        ({"gate": "python test_it.py"}, ["whole runs", "judge.retest, a command"]),
    ],
)
def test_check_says_how_a_failure_will_be_searched(project, judge, said):
    project.commit({"app.py": "", "test_it.py": "import app\ndef test_it(): assert app\n"})
    project.mission(judge=judge)
    out = project.cli("check").out
    assert [words for words in said if words not in out] == []
