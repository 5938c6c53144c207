import shutil

import pytest

HOSTED = {"provider": "openai", "name": "m", "base_url": "http://127.0.0.1:9/v1"}


def no_mission(project):
    (project.root / "nightcrew.toml").unlink()


def malformed(project):
    project.write({"nightcrew.toml": 'name = "job"\ngoal = oops\n'})


def no_repository(project):
    shutil.rmtree(project.root / ".git")


def no_commit(project):
    project.git("update-ref", "-d", "HEAD")


def cycle(project):
    tasks = {"id": "a", "title": "A", "after": ["b"]}, {"id": "b", "title": "B", "after": ["a"]}
    project.mission(planner=project.task_file(*tasks))


def foreign_branch(project):
    project.git("branch", "nightcrew/job")


def branch_in_the_way(project):
    project.git("branch", "nightcrew")


CASES = {
    "no mission": (no_mission, ["nightcrew.toml", "nightcrew init"]),
    "malformed": (malformed, ["line 2"]),
    "unknown key": ({"judge": {"gate": "true", "modle": "x"}}, ["modle", "model"]),
    "no API key": (
        {"worker": {"model": "m"}, "models": {"m": HOSTED | {"api_key_env": "ABSENT_KEY"}}},
        ["ABSENT_KEY"],
    ),
    "no repository": (no_repository, ["not in a git repository", "git init"]),
    "no commit": (no_commit, ["no commit", "git commit"]),
    "no such base": ({"repo": {"base": "nope"}}, ["repo.base", "nope"]),
    "red gate": ({"judge": {"gate": "echo 3 tests $((1+1))fail; false"}}, ["base", "tests 2fail"]),
    "broken set-up": ({"repo": {"setup": "echo no $((1+1))deps; false"}}, ["set-up", "no 2deps"]),
    "failing find": ({"planner": {"find": "echo $((1+1))bad >&2; exit 1"}}, ["find", "2bad"]),
    "silent find": ({"planner": {"find": "false"}}, ["planner.find failed"]),
    "find outside": ({"planner": {"find": "echo ../x"}}, ["outside the repository"]),
    "paths in the gate": ({"judge": {"gate": "lint {paths}"}}, ["line 5", "planner.check"]),
    "missing guide": ({"guides": ["HOW.md"]}, ["HOW.md"]),
    "tracked carry": ({"repo": {"carry": ["f01.txt"]}}, ["repo.carry", "tracked"]),
    "cycle": (cycle, ["a -> b -> a"]),
    "foreign branch": (foreign_branch, ["nightcrew/job", "did not make it", "git branch -m"]),
    "branch in the way": (branch_in_the_way, ["The branch nightcrew exists"]),
}


@pytest.mark.parametrize("case", CASES)
def test_bad_input_is_refused_with_its_cause_and_leaves_nothing(project, case):
    fault, words = CASES[case]
    project.numbered(1)
    worker = {"command": f"touch {project.shared}/worked"}
    project.mission(**{"worker": worker} | (fault if isinstance(fault, dict) else {}))
    if callable(fault):
        fault(project)
    branches = project.git("branch", check=False)

    run, check = project.run(code=2), project.cli("check", code=2)

    for message in (run.err, run.json["reason"], check.err):
        assert all(word in message for word in words), message
    assert run.json["status"] == "refused"
    assert project.git("branch", check=False) == branches
    assert not (project.shared / "worked").exists()
    assert not list(project.home.glob("runs/*/*/bus"))
    assert not project.worktrees()


def test_a_run_that_was_refused_starts_cleanly_once_the_cause_is_put_right(project):
    project.numbered(1)
    project.mission(judge={"gate": "test -e needed"})
    project.run(code=2)
    project.commit({"needed": ""})

    assert project.run().states == {"t1": "accepted"}


def test_a_wrong_option_still_gives_one_json_object(project):
    assert "--workers" in project.run("--workers", 0, code=2).json["reason"]


def test_an_unreachable_bus_gets_one_line_without_its_password(project):
    project.numbered(1)
    project.mission()
    for command in ("worker", "submit", "status"):
        err = project.cli(command, "--nats", "nats://me:hunter2@127.0.0.1:9", code=2).err
        assert err.startswith("Error: Cannot reach the bus at nats://127.0.0.1:9")
        assert err.count("\n") == 1
        assert "hunter2" not in err
