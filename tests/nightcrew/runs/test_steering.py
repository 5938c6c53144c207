import re

import pytest

EDIT = "sed -i s/old/new/ {paths}"


def traced(project, command=EDIT):
    return {"command": f"echo {{paths}} >> {project.shared}/trace; {command}"}


@pytest.mark.slow
def test_retry_reopens_one_task_those_with_one_cause_or_all(project):
    project.numbered(4)
    fixed = project.shared / "fixed"
    project.mission(
        planner={"glob": "*.txt", "check": f"test -e {fixed} -o {{paths}} != f04.txt"},
        worker=traced(project, f"test -e {fixed} -o {{paths}} = f04.txt && {EDIT}"),
    )
    project.run(code=1)
    fixed.touch()

    project.cli("retry", "t2")
    assert project.run(code=1).paths("accepted") == ["f02.txt"]
    assert "is accepted" in project.cli("retry", "t2", code=2).err
    assert "The causes are" in project.cli("retry", "--cause", "luck", code=2).err
    project.cli("retry", "--cause", "check")
    assert project.run(code=1).paths("accepted") == ["f02.txt", "f04.txt"]
    project.cli("retry", "--failed")
    assert len(project.run().paths("accepted")) == 4
    assert len(project.trace()) == 8


def test_cancel_ends_a_run_at_once_and_keeps_what_has_landed(project):
    project.numbered(2)
    project.mission(
        worker={"command": f"case {{paths}} in f02.txt) {project.hold()};; esac; {EDIT}"}
    )
    run = project.start("run", "--json")
    run.wait_for("landed as")

    project.cli("cancel")

    done = run.finish(1)
    assert (done.json["status"], done.states) == (
        "cancelled",
        {"t1": "accepted", "t2": "cancelled"},
    )
    assert project.landed() == ["t1"]
    assert project.run(code=1).json == done.json


def test_pause_lands_what_is_under_way_and_starts_nothing_more(project):
    project.numbered(3)
    project.mission(worker=traced(project, f"{project.hold()}; {EDIT}"))
    run = project.start("run", "--json", "--workers", 1)
    project.reached()

    project.cli("pause")
    run.wait_for("asked to pause")
    project.release()

    assert run.finish(3).paths("accepted") == ["f01.txt"]
    project.run()
    assert sorted(project.trace()) == ["f01.txt", "f02.txt", "f03.txt"]


def test_a_pilot_shows_a_sample_with_an_estimate_and_its_work_is_kept(project):
    project.numbered(12)
    project.mission(worker=traced(project))

    pilot = project.run("--pilot", 3, code=3)

    assert len(pilot.paths("accepted")) == len(project.trace()) == pilot.err.count("+new") == 3
    assert "Success rate: 3 of 3, so 44% to 100% of the 9 tasks left." in pilot.err
    assert re.search(r"Time for the rest with 4 workers: about \S+ \(\S+ to \S+\)", pilot.err)
    assert len(project.run().paths("accepted")) == len(project.trace()) == 12


def test_a_plan_waits_for_approval(project):
    project.numbered(2)
    project.mission(approval={"plan": True}, worker=traced(project))

    waiting = project.run(code=3)

    assert "nightcrew approve plan" in waiting.err
    assert project.trace() == []
    assert "f02.txt" in project.cli("show", "plan").out
    project.cli("approve")
    assert set(project.run().states.values()) == {"accepted"}


def test_only_changes_to_guarded_paths_wait_and_they_hold_no_slot(project):
    project.numbered(3)
    project.mission(approval={"paths": ["f0[12].txt"]}, budget={"human_wait": "1h"})
    run = project.start("run", "--json", "--workers", 1)
    run.wait_for("t3: landed")
    assert project.status().states == {"t1": "held", "t2": "held", "t3": "accepted"}

    assert "t1, t2" in project.cli("approve", code=2).err
    project.cli("approve", "t1")
    project.cli("approve", "t2", "--deny", "--reason", "not that one")

    done = run.finish(1)
    assert done.tasks["t1"]["verified"] == ["person", "gate"]
    assert (done.tasks["t2"]["cause"], project.on_branch("f02.txt")) == ("denied", "old")
    assert "not that one" in done.tasks["t2"]["reason"]


def test_an_approval_that_nobody_gives_is_a_no(project):
    project.numbered(1)
    project.mission(approval={"paths": ["*"]}, budget={"human_wait": "0.5s"})

    done = project.run(code=1)

    assert "nobody answered within 0.5s" in done.tasks["t1"]["reason"]
    assert project.landed() == []


def test_rollback_goes_to_a_gated_state_and_reopens_the_tasks_after_it(project):
    project.numbered(2)
    tasks = (
        {"id": "a", "title": "A", "paths": ["f01.txt"]},
        {"id": "b", "title": "B", "paths": ["f02.txt"], "after": ["a"]},
    )
    project.mission(planner=project.task_file(*tasks), worker=traced(project))
    first = project.run().tasks["a"]["commit"]
    assert first[:10] in project.cli("rollback").out
    assert "not a state that passed" in project.cli("rollback", "abcdef0", code=2).err

    project.cli("rollback", f"{project.branch}~1")

    assert project.git("rev-parse", project.branch) == first
    project.run()
    assert (project.landed(), project.trace()) == (["a", "b"], ["f01.txt", "f02.txt", "f02.txt"])


def test_rebase_redoes_only_the_tasks_that_no_longer_apply(project):
    project.numbered(3)
    project.mission(worker=traced(project))
    project.run()
    moved = project.commit({"f02.txt": "old, and edited\n", "f03.txt": "new\n", "other": ""})

    project.cli("rebase")
    done = project.run()

    assert (done.json["base"], project.git("merge-base", "main", project.branch)) == (moved, moved)
    assert done.states == {"t1": "accepted", "t2": "accepted", "t3": "skipped"}
    assert "nightcrew rebase" not in done.err
    assert (project.on_branch("f01.txt"), project.on_branch("f02.txt")) == (
        "new",
        "new, and edited",
    )
    assert sorted(project.trace()) == ["f01.txt", "f02.txt", "f02.txt", "f03.txt"]


def test_rebase_checks_each_task_again_and_finds_new_paths(project):
    long = "old\n" + "filler\n" * 20
    project.commit({"grows.txt": long, "same.txt": long, "was_fine.txt": "new\n"})
    project.mission(
        planner={"glob": "*.txt", "check": "! grep old {paths}"}, worker=traced(project)
    )
    project.run()
    project.commit({"grows.txt": long + "old\n", "was_fine.txt": "old\n", "added.txt": "old\n"})

    project.cli("rebase")
    project.run()

    assert project.git("grep", "old", project.branch, check=False) == ""
    assert sorted(project.trace()[3:]) == ["added.txt", "grows.txt", "was_fine.txt"]


def test_a_check_that_is_corrected_in_the_task_file_applies_on_retry(project):
    project.numbered(1)
    task = {"title": "A", "paths": ["f01.txt"]}
    project.mission(planner=project.task_file(task | {"check": "grep neww f01.txt"}))
    project.run(code=1)
    project.task_file(task | {"check": "grep new f01.txt"})

    project.cli("retry")

    assert "source of the tasks has changed" not in project.run().err


def test_a_pilot_after_an_edit_takes_a_new_sample(project):
    project.numbered(5)
    project.mission(worker={"command": "false"})
    assert "Success rate: 0 of 2" in project.run("--pilot", 2, code=3).err
    project.mission()

    assert "Success rate: 2 of 2" in project.run("--pilot", 2, code=3).err


def test_like_failures_trip_the_breaker_and_a_corrected_mission_resumes(project):
    project.numbered(30)
    project.mission(worker={"command": "codemodd {paths}"}, budget={"breaker": 4})

    stopped = project.run("--workers", 1, code=3)

    assert stopped.json["stopped_by"] == "breaker"
    assert re.search("tool failures in a row.*codemodd", stopped.json["reason"])
    assert 4 <= len(stopped.paths("failed")) < 30
    project.mission()
    project.cli("retry")
    assert len(project.run().paths("accepted")) == 30


@pytest.mark.parametrize(("key", "low", "high"), [("time", "2s", "1h"), ("retries", 1, 5)])
def test_a_ceiling_stops_the_run_until_it_is_raised(project, key, low, high):
    project.numbered(1)
    slow = project.hold() if key == "time" else "test $NIGHTCREW_ATTEMPT = 3 || exit 1"
    worker = {"command": f"{slow}; {EDIT}", "attempts": 3}
    project.mission(worker=worker, budget={key: low})

    stopped = project.run(code=3)

    assert f"budget.{key}" in stopped.json["reason"]
    assert "Done: 0 tasks" in stopped.err
    project.release()
    project.mission(worker=worker, budget={key: high})
    assert project.run().states == {"t1": "accepted"}


def test_a_run_that_missed_its_goal_with_no_failed_task_is_reopened_and_redoes_nothing(project):
    project.numbered(1)
    project.mission(done_when="grep -q neww f01.txt", worker=traced(project))
    project.run(code=1)
    project.mission(done_when="grep -q new f01.txt", worker=traced(project))

    project.cli("retry")

    assert project.run().json["status"] == "succeeded"
    assert len(project.trace()) == 1


def test_steering_never_guesses_at_another_run(project):
    project.numbered(2)
    project.mission(name="one")
    project.run("--pilot", 1, code=3)
    project.mission(name="two")

    assert "two has not started. Name one of: one" in project.cli("cancel", code=2).err
    assert project.cli("status", "one", "--json").json["status"] == "stopped"
