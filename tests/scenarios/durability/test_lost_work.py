"""Ways in which orchestrators lose work. `docs/reference/promises.md` names the other tests."""

import shutil

from tests.project import wait_until


def test_a_change_survives_the_loss_of_every_folder_but_the_store(project):
    """The process dies between making a change and landing it, and takes its folders with it."""
    project.numbered(1)
    gate = f"grep -q old f01.txt || {{ {project.hold()}; }}"
    command = f"echo >> {project.shared}/trace; echo new > {{paths}}"
    project.mission(worker={"command": command}, judge={"gate": gate})
    run = project.start("run")
    project.reached()
    run.kill("worker", "judge", "planner", "bus", "run")
    wait_until(lambda: not project.processes(), "every process to end")
    for name in ("worktrees", "caches"):
        shutil.rmtree(project.home / name)
    project.git("branch", "-D", project.branch, check=False)
    project.release()

    project.run()

    assert (project.on_branch("f01.txt"), len(project.trace())) == ("new", 1)


def test_many_workers_never_do_one_task_twice_and_the_users_branch_never_moves(project):
    names = project.numbered(24)
    project.git("switch", "--quiet", "--create", "mine")
    command = f"echo {{paths}} >> {project.shared}/trace; echo new > {{paths}}"
    project.mission(worker={"command": command})

    done = project.run("--workers", 12)

    assert sorted(project.trace()) == done.paths("accepted") == names
    assert project.git("rev-parse", "mine") == done.json["base"]
