"""Tasks that touch one file are not done again where git can merge their changes."""

import pytest

LINES = "".join(f"line {number}\n" for number in range(20))


def run_two(project, first, second):
    """Both tasks start from the base, and the second ends only once the first has landed."""
    began = f"until [ -e {project.shared}/go.reached ]; do sleep 0.02; done"
    command = (
        f"echo >> {project.shared}/trace; case $NIGHTCREW_TASK_ID in "
        f"first) {began}; {first};; *) {project.hold()}; {second};; esac"
    )
    tasks = ({"id": name, "title": name} for name in ("first", "second"))
    project.mission(planner=project.task_file(*tasks), worker={"command": command})
    run = project.start("run")
    run.wait_for("landed as")
    project.release()
    run.finish(0)
    assert project.landed() == ["first", "second"]
    assert len(project.trace()) == 2


def test_16_tasks_that_append_to_a_union_file_are_each_done_once(project):
    names = project.numbered(16)
    project.commit({"docs/changes": "start\n", "docs/.gitattributes": "changes merge=union\n"})
    command = f"echo >> {project.shared}/trace; echo {{paths}} >> docs/changes"
    project.mission(repo={"allow": ["docs/changes"]}, worker={"command": command})

    assert project.run().paths("accepted") == names
    assert sorted(project.on_branch("docs/changes").split()) == [*names, "start"]
    assert len(project.trace()) == 16


@pytest.mark.parametrize("order", [1, -1], ids=["rename first", "edit first"])
def test_an_edit_follows_a_rename(project, order):
    project.commit({"before": LINES})

    run_two(project, *["mv before after", "echo more >> before"][::order])

    assert project.files_on_branch() == ["after"]
    assert project.on_branch("after") == LINES + "more"


def test_a_repositorys_own_merge_driver_and_filter_do_not_run(project):
    project.commit({"file": LINES, ".gitattributes": "file merge=own\nnew filter=own\n"})
    for scope in ("--local", "--global"):
        for key in ("merge.own.driver", "filter.own.smudge", "filter.own.clean"):
            project.git("config", scope, key, f"touch {project.shared}/ran")

    run_two(project, "sed -i 1d file", "echo more >> file; echo text > new")

    assert project.on_branch("file") == LINES.partition("\n")[2] + "more"
    assert project.on_branch("new") == "text"
    assert not (project.shared / "ran").exists()
