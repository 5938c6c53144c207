"""Changes that pass only together, without and with `planner.together`."""

import pytest

from tests.loopback import steps
from tests.loopback.roles import DONE, bash, entry

GATE = "python -SB check"
CHECK = "import glob\nfor name in sorted(glob.glob('c*.py')):\n    __import__(name[:-3])\n"
HIDDEN_CALL = {"c99.py": 'import lib\ngetattr(lib, "ol" + "d")()\n'}
RENAME = {"command": "sed -i s/old/new/ {paths}"}
MENDED = {"command": "sed -i s/old/new/ {paths}; test {paths} != lib.py || echo > c99.py"}


def library(project, callers, more=None):
    """Commit lib.py, which defines `old`, and files that call it. Return those that say `old`."""
    files = {f"c{number:02}.py": "import lib\nlib.old()\n" for number in range(callers)}
    files["lib.py"] = "def old(): pass\n"
    project.commit(files | {"check": CHECK} | (more or {}))
    return list(files)


def mission(project, together=None, **keys):
    planner = {"find": "grep -l old *.py", "together": together}
    project.mission(planner=planner, judge={"gate": GATE}, **keys)


def commits(project):
    return int(project.git("rev-list", "--count", f"main..{project.branch}"))


def test_a_rename_over_41_files_lands_in_a_few_gate_runs(project):
    names = library(project, 40)
    mission(project)

    done = project.run()

    assert done.paths("accepted") == names
    assert done.json["gate_runs"] <= 4


@pytest.mark.slow
def test_a_rename_that_fails_as_a_whole_shows_that_failure(project):
    names = library(project, 40, HIDDEN_CALL)
    mission(project)

    done = project.run(code=1)

    assert done.paths("failed") == names
    # Each change fails alone twice.
    assert done.json["gate_runs"] <= 2 * len(names) + 25
    for shown in (done.err, project.cli("report").out):
        assert "c99.py" in shown
        assert "planner.together" in shown


def test_a_planned_task_with_two_coupled_paths_is_retried_whole(project):
    names = library(project, 1)
    typo = "test $NIGHTCREW_ATTEMPT != 1 || sed -i s/old/nwe/ lib.py"
    project.mission(
        planner=project.task_file(entry("rename", *names, check="! grep old {paths}")),
        worker={"command": f"{typo}; sed -i s/old/new/ {{paths}}", "attempts": 2},
        judge={"gate": GATE},
    )

    done = project.run()

    assert done.states == {"rename": "accepted"}
    assert done.tasks["rename"]["attempts"] == 2


def test_together_lands_one_commit_after_one_gate_run_on_the_whole(project):
    names = library(project, 3)
    mission(project, together=True)

    done = project.run()

    assert done.paths("accepted") == names
    assert (commits(project), done.json["gate_runs"]) == (1, 2)
    assert project.git("diff", "--name-only", "main", project.branch).split() == names


def test_together_lands_nothing_if_the_whole_fails_and_shows_that_failure(project):
    names = library(project, 2, HIDDEN_CALL | {"apart.py": "# old\n"})
    mission(project, together=True)

    done = project.run(code=1)

    assert done.paths("failed") == ["apart.py", *names]
    assert project.git("log", f"main..{project.branch}", check=False) == ""
    for shown in (done.err, project.cli("show", "t1").out, project.cli("report").out):
        assert shown.count('getattr(lib, "ol" + "d")()') == 1


def test_together_gives_a_model_the_whole_change_and_its_failure_to_repair(project, provider):
    names = library(project, 2, HIDDEN_CALL)
    script = steps(bash("cat lib.py c01.py; echo 'import lib; lib.new()' > c99.py"), DONE)
    mission(
        project, together=True, worker=[RENAME, {"model": project.model(provider, "m", script)}]
    )

    done = project.run()

    asked, looked = provider.requests
    assert 'getattr(lib, "ol" + "d")()' in asked.prompt
    assert "+def new()" in asked.prompt
    assert "def new(): pass\nimport lib\nlib.new()" in looked.last
    assert set(done.states.values()) == {"accepted"}
    assert commits(project) == 1
    changed = project.git("diff", "--name-only", "main", project.branch).split()
    assert changed == sorted([*names, "c99.py"])


def test_retry_after_a_failed_repair_pays_for_none_unless_the_new_whole_fails(project, provider):
    names = library(project, 1, HIDDEN_CALL)
    model = {"model": project.model(provider, "m", steps(bash("echo >> c00.py"), DONE))}
    keys = {"together": True, "repo": {"allow": ["c99.py"]}}
    mission(project, worker=[RENAME, model | {"attempts": 1}], **keys)
    assert project.run(code=1).states["repair"] == "failed"
    calls = len(provider.requests)

    mission(project, worker=[MENDED, model], **keys)
    project.cli("retry")
    done = project.run()

    assert done.states == {"t1": "accepted", "t2": "accepted", "repair": "skipped"}
    assert (len(provider.requests), commits(project)) == (calls, 1)
    assert project.git("diff", "--name-only", "main", project.branch).split() == sorted(
        [*names, "c99.py"]
    )
