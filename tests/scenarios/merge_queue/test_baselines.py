"""`judge.known_failures` excuses only what fails on a head that has landed."""


def reporting(*suites):
    """A gate that writes a JUnit report. Each suite's one test, `works`, is a shell command."""
    lines = ["exec > report.xml", "echo '<testsuites>'"]
    for name, test in suites:
        lines += [
            f"""echo '<testsuite name="{name}"><testcase classname="test" name="works">'""",
            f"{test} || {{ code=1; echo '<failure>{name} is broken</failure>'; }}",
            "echo '</testcase></testsuite>'",
        ]
    return "\n".join([*lines, "echo '</testsuites>'", "exit ${code:-0}\n"])


JUDGE = {"gate": "sh gate", "junit": "report.xml", "known_failures": True}


def test_changes_do_not_set_the_baseline_when_the_report_is_added_after_a_pilot(project):
    project.numbered(3)
    project.commit({"gate": reporting(("fine", "true"), ("words", "! grep -q broken *.txt"))})
    project.mission(judge={"gate": "sh gate"})
    project.run("--pilot", 1, code=3)
    piloted = project.landed()
    project.mission(judge=JUDGE, worker={"command": "echo broken > {paths}"})

    done = project.run(code=1)

    assert len(piloted) == 1
    assert project.landed() == piloted
    assert sorted(done.states.values()) == ["accepted", "failed", "failed"]
    assert done.json["known_failures"] == []
    assert "words is broken" in done.err


def test_a_known_failure_does_not_excuse_its_namesake_in_another_suite(project):
    project.numbered(2)
    project.commit({"gate": reporting(("red", "false"), ("green", "grep -q old f02.txt"))})
    project.mission(judge=JUDGE)

    done = project.run(code=1)

    assert done.states == {"t1": "accepted", "t2": "failed"}
    assert "green is broken" in done.tasks["t2"]["reason"]
    assert "red is broken" not in done.tasks["t2"]["reason"]
    assert len(done.json["known_failures"]) == 1
