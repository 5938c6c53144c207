"""A linter's findings as the source of tasks, with the real ruff and mypy."""

import pytest

from tests.loopback import call, calls, steps
from tests.loopback.roles import about

RUFF = "ruff check --isolated --no-cache --select F401,E711"


@pytest.mark.slow
def test_a_ladder_burns_the_findings_down_with_few_runs_and_no_ignore_comment(project, provider):
    project.commit(
        {f"m{n:02}.py": "import os\n" for n in range(20)}
        | {"clean.py": "", "odd.py": "import os\nx = id == None\n"}
    )
    worker = steps(
        calls(call("edit", path="odd.py", old="None", new="None  # noqa"), call("finish")),
        calls(call("write", path="odd.py", text="x = False\n"), call("finish")),
    )
    project.mission(
        planner={"findings": f"echo >> {project.shared}/trace; {RUFF} --output-format sarif"},
        worker=[
            {"command": f"grep -q F401 $NIGHTCREW_FINDINGS_FILE && {RUFF} --fix-only {{paths}}"},
            {"model": project.model(provider, "m", worker)},
        ],
    )

    done = project.run()

    assert len(done.paths("accepted")) == 21
    assert done.tasks["t1"]["verified"] == ["check", "gate"]
    assert len(project.trace()) < 21 / 2
    assert done.json["findings"] == [
        {"rule": "F401", "before": 21, "after": 0},
        {"rule": "E711", "before": 1, "after": 0},
    ]
    first, told = about(provider.requests, "t21")
    assert "odd.py:1: E711" in first.prompt
    assert "added `noqa` to odd.py" in told.last
    assert "| F401 | 21 | 0 |" in project.cli("report").out
    assert "still reports 1 finding in odd.py" in project.cli("show", "odd.py").out


def test_one_change_cannot_hide_the_findings_of_the_others(project):
    project.commit(
        dict.fromkeys(("breaks.py", "fixes.py", "idle.py", "hides.py"), 'x: int = "a"\n')
    )
    command = """case {paths} in
        breaks.py) echo 'def (' > {paths};;
        fixes.py) echo 'x: int = 1' > {paths};;
        hides.py) printf '[mypy]\\nignore_errors = True\\n' > mypy.ini;;
    esac"""
    project.mission(
        planner={"findings": f"mypy --cache-dir {project.shared}/cache ."},
        worker={"command": command},
        repo={"allow": ["mypy.ini"]},
    )

    done = project.run(code=1)

    causes = {task["paths"][0]: task["cause"] for task in done.json["tasks"]}
    assert causes == {
        "breaks.py": "check",
        "fixes.py": None,
        "hides.py": "gaming",
        "idle.py": "check",
    }
    assert done.json["findings"] == [{"rule": "assignment", "before": 4, "after": 3}]
    assert "still reports 3 findings" in done.json["reason"]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (f"{RUFF} --selct X", "printed no finding that can be read"),
        ("rufff check | cat", "planner.findings failed"),
        ("echo 'lib/gone.py:1: Bad'; false", "outside the files that git tracks"),
        (f"{RUFF} --output-format sarif | head -c 99", "SARIF cannot be read"),
        (f"{RUFF} --output-format json | cat", "JSON that is not SARIF"),
        (f"{RUFF} --output-format github | cat", "in a form that cannot be read"),
        ("echo 'b.py:1: Bad'", "could be any of p/b.py"),
    ],
)
def test_output_that_cannot_be_read_is_never_nothing_to_do(project, command, words):
    project.commit({"a.py": "import os\n", "p/b.py": "", "q/b.py": ""})
    project.mission(planner={"findings": command})

    assert words in project.cli("check", code=2).err


def test_no_finding_is_lost_and_the_command_cannot_be_edited_away(project):
    empty = """echo '{"runs": [{"results": []}]}'"""
    files = {"b.py": "", "p/b.py": "import os\n", "q/b.py": "", "Makefile": f"lint:\n\t{empty}\n"}
    project.commit(files)
    project.mission(
        planner={"findings": f"cd p && {RUFF} --exit-zero; make -s -C .. lint"},
        worker={"command": "echo lint: > Makefile"},
        repo={"allow": ["Makefile"]},
    )

    (task,) = project.run(code=1).json["tasks"]

    assert (task["paths"], task["cause"]) == (["p/b.py"], "gaming")


def test_edits_that_pass_a_weaker_check_are_not_paid_for_again_and_again(project):
    project.commit({"a.txt": "old\n"})
    project.mission(
        planner={"findings": "grep -Hn old a.txt | sed 's/:old/: it is old/'", "check": "true"},
        worker={"command": "echo more >> {paths}"},
    )

    assert project.run(code=1).json["iterations"] == 2
