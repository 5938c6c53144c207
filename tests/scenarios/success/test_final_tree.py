"""What was done has to be so on the branch as the run leaves it."""

import pytest

MAKE = "echo $NIGHTCREW_TASK_ID >> {trace}; case $NIGHTCREW_TASK_ID in a) {a};; b) {b};; esac"


def two_tasks(project, a="touch a", steps=("It is there.",), **keys):
    """`b` comes after `a`, and undoes it."""
    project.numbered(1)
    tasks = (
        {"id": "a", "title": "A", "check": "test -e a", "steps": list(steps)},
        {"id": "b", "title": "B", "check": "test -e b", "steps": list(steps), "after": ["a"]},
    )
    command = MAKE.format(trace=project.shared / "trace", a=a, b="touch b; rm a")
    project.mission(planner=project.task_file(*tasks), worker={"command": command}, **keys)


def test_a_feature_that_a_later_one_breaks_reopens(project):
    two_tasks(project)

    done = project.run()

    assert project.trace() == ["a", "b", "a"]
    assert {"a", "b"} <= set(project.files_on_branch())
    assert done.states == {"a": "accepted", "b": "accepted", "a-2": "accepted"}
    assert done.json["warnings"] == []


def test_features_that_keep_breaking_each_other_end_the_run_incomplete(project):
    two_tasks(project, a="touch a; rm -f b")

    done = project.run(code=1)

    assert project.trace() == ["a", "b"] * 3
    assert done.json["reason"] == "1 feature landed and then broke: a"


@pytest.mark.parametrize("keys", [{"steps": ()}, {"done_when": "test -e b"}])
def test_the_check_of_a_step_on_the_way_or_under_done_when_only_warns(project, keys):
    two_tasks(project, **keys)

    done = project.run()

    assert project.trace() == ["a", "b"]
    assert "the check of a (A) no longer holds" in done.err.partition("Needs you:")[2]
    assert len(done.json["warnings"]) == 1


def test_a_check_of_paths_is_run_again_only_if_they_have_changed(project):
    project.numbered(3)
    check = f"echo {{paths}} >> {project.shared}/trace; grep -q new {{paths}}"
    tasks = [{"id": f"t{n}", "title": "T", "paths": [f"f0{n}.txt"]} for n in (1, 2)]
    tasks.append({"id": "t3", "title": "T", "paths": ["f03.txt"], "after": ["t1"]})
    worker = "sed -i s/old/new/ {paths}; test {paths} != f03.txt || echo old > f01.txt"
    project.mission(
        planner=project.task_file(*tasks) | {"check": check},
        worker={"command": worker},
        repo={"allow": ["f01.txt"]},
    )

    (warning,) = project.run().json["warnings"]

    assert "the check of t1" in warning
    assert sorted(project.trace()) == ["f01.txt"] * 3 + ["f02.txt", "f03.txt"]


@pytest.mark.parametrize(
    "planner",
    [
        {"glob": "*.txt"},
        {"find": "git ls-files '*.txt'"},
        {"find": "grep -l old *.txt"},
        {"find": "grep -l old *.txt", "check": "true {paths}"},
    ],
)
def test_after_a_rebase_a_file_that_needs_the_work_again_is_done_again(project, planner):
    text = "old\n" + "\n" * 9
    project.commit({"landed.txt": text + "end\n", "same.txt": text, "clean.txt": "fine\n"})
    worker = f"echo {{paths}} >> {project.shared}/trace; sed -i 's/old/new/; 1i Once' {{paths}}"
    worker = f"! grep -q old {{paths}} || {{ {worker}; }}"
    project.mission(planner=planner, worker={"command": worker})
    project.run()
    project.commit({"landed.txt": text + "end\nold\n", "clean.txt": "old\n"})

    project.cli("rebase")
    project.run()

    assert not project.git("grep", "old", project.branch, check=False)
    assert project.on_branch("landed.txt").count("Once") == 1
    assert sorted(project.trace()) == ["clean.txt", "landed.txt", "landed.txt", "same.txt"]
