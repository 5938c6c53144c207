import shutil

import pytest

from tests.project import wait_until


def start_held(project):
    project.numbered(1)
    project.mission(worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"})
    run = project.start("run", "--json")
    wait_until(lambda: project.git("branch", "--list", project.branch), "the branch")
    return run


def test_a_branch_that_is_checked_out_is_left_alone_until_it_is_free(project):
    run = start_held(project)
    project.git("switch", "--quiet", project.branch)
    project.release()

    done = run.finish(3)

    assert "is checked out" in done.json["reason"]
    assert "Run job: stopped" in done.err
    assert project.on_branch("f01.txt") == "old"
    assert project.git("status", "--porcelain", "-uno") == ""
    project.git("switch", "--quiet", "main")
    project.run()
    assert project.on_branch("f01.txt") == "new"


def test_a_branch_that_the_user_moved_is_not_overwritten(project):
    run = start_held(project)
    theirs = project.commit({"mine": ""})
    project.git("branch", "--force", project.branch, theirs)
    project.release()

    done = run.finish(3)

    assert "moved by someone else" in done.err
    assert project.git("rev-parse", project.branch) == theirs
    assert project.git("show", f"{done.json['head']}:f01.txt") == "new"


def test_starting_afresh_keeps_the_earlier_branch_and_a_deleted_branch_comes_back(project):
    project.numbered(1)
    project.mission()
    first = project.run().json["head"]
    project.git("branch", "-D", project.branch)
    project.git("gc", "--quiet", "--prune=now")
    project.run()
    assert project.git("rev-parse", project.branch) == first

    project.mission(worker={"command": "echo other > {paths}"})
    project.run("--fresh")

    assert project.on_branch("f01.txt") == "other"
    assert project.git("rev-parse", "nightcrew/job.1") == first


def test_a_fresh_start_that_is_refused_leaves_the_earlier_run_as_it_was(project):
    project.numbered(1)
    project.mission()
    earlier = project.run().json
    project.mission(judge={"gate": "false"})

    project.run("--fresh", code=2)

    assert project.status().json == earlier
    assert project.git("branch", "--list", "nightcrew/*").split() == [project.branch]
    assert project.git("rev-parse", project.branch) == earlier["head"]


@pytest.mark.slow
def test_another_repository_at_the_same_path_does_not_inherit_the_run(project):
    project.numbered(1)
    project.mission()
    project.run()
    shutil.rmtree(project.root / ".git")
    project.git("init", "--quiet", "--initial-branch=main")
    project.commit({"other.txt": "old\n"})

    assert "--fresh" in project.run(code=2).err
    assert project.git("branch", "--list", project.branch) == ""
    assert len(project.run("--fresh").paths("accepted")) == 2
