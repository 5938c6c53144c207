import os
import signal

import pytest

from tests.project import wait_until


@pytest.fixture
def halfway(project):
    """A run in which t1 and t2 have landed, and t3 has made half of its edit."""
    project.numbered(3)
    command = (
        f"echo {{paths}} >> {project.shared}/trace; echo half >> {{paths}}; "
        f"case {{paths}} in f03.txt) {project.hold()};; esac; echo whole >> {{paths}}"
    )
    project.mission(worker={"command": command})
    run = project.start("run", "--json")
    run.wait_for("landed as", times=2)
    project.reached()
    return run


def assert_finished_with_nothing_redone(project, done):
    assert set(done.states.values()) == {"accepted"}
    assert [task["attempts"] for task in done.json["tasks"]] == [1, 1, 1]
    assert sorted(project.landed()) == ["t1", "t2", "t3"]
    assert project.on_branch("f03.txt") == "old\nhalf\nwhole"
    assert project.trace().count("f01.txt") == project.trace().count("f02.txt") == 1
    assert not project.worktrees()


@pytest.mark.slow
def test_after_ctrl_c_a_run_continues_and_once_finished_does_nothing(project, halfway):
    os.kill(halfway.pid, signal.SIGINT)

    interrupted = halfway.finish(130)
    assert interrupted.json["status"] == project.status().json["status"] == "interrupted"
    assert not project.processes()
    assert not project.worktrees()
    project.release()
    done = project.run()
    assert_finished_with_nothing_redone(project, done)

    trace, again = project.trace(), project.run()
    assert again.json == done.json
    assert "nothing was done" in again.err
    assert project.trace() == trace


@pytest.mark.slow
@pytest.mark.parametrize("victims", [["run"], ["bus", "planner", "worker", "judge", "run"]])
def test_after_kill_9_no_process_is_left_and_a_run_continues(project, halfway, victims):
    halfway.kill(*victims)

    wait_until(lambda: not project.processes(), "every process to end")
    project.release()
    assert_finished_with_nothing_redone(project, project.run())


@pytest.mark.parametrize("victim", ["bus", "planner", "worker", "judge"])
def test_a_process_that_is_killed_is_replaced(project, halfway, victim):
    halfway.kill(victim)

    halfway.wait_for("Starting another")
    project.release()
    assert_finished_with_nothing_redone(project, halfway.finish(0))


def test_edits_take_effect_on_resume_and_what_cannot_is_explained(project, halfway):
    halfway.process.terminate()
    base = halfway.finish(130).json["base"]
    project.commit({"later.txt": "old\n"})
    project.mission(planner={"glob": "later.txt"}, worker={"command": "echo edited > {paths}"})

    done = project.run()

    assert project.on_branch("f03.txt") == "edited"
    assert (done.json["base"], len(done.tasks)) == (base, 3)
    assert "nightcrew rebase" in done.err
    assert "The source of the tasks has changed" in done.err
    assert "mission version 2 changes worker" in project.cli("logs").out
