"""A run in which the work never happened does not pass for one that had nothing to do."""

import pytest


def test_a_run_that_changed_nothing_says_so_first_and_shows_what_its_worker_printed(project):
    project.numbered(3)
    project.mission(worker={"command": "echo Skipping {paths}: no parser >&2"})

    done = project.run()

    headline, _, rest = done.err.partition("\nRun job: ")[2].partition("\n")
    assert headline == "succeeded. Nothing changed: none of its 3 tasks made a commit."
    assert rest.count("no parser") == 1
    assert "Skipping f02.txt: no parser" in done.tasks["t2"]["reason"]
    assert "no parser" in project.cli("report").out


@pytest.mark.parametrize("check", [None, "grep -q new {paths}"])
def test_a_tool_that_cannot_see_its_script_and_exits_with_0_has_failed(project, check):
    project.numbered(1)
    (script := project.folder / "codemods/rename.js").parent.mkdir()
    script.touch()
    tool = f"test -e {script} || echo ERROR Transform file {script} does not exist"
    project.mission(planner={"glob": "*.txt", "check": check}, worker={"command": tool})

    reason = project.run(code=1).tasks["t1"]["reason"]

    assert "The sandbox hides" in reason
    assert "sandbox.read" in reason


def test_paths_that_exist_neither_before_nor_after_fail_and_those_that_are_made_land(project):
    project.numbered(1)
    find = "echo f01.txt:16:44: message; echo made.txt; echo f01.txt"
    worker = "for f in {paths}; do case $f in *:*) ;; *) echo new > $f;; esac; done"
    project.mission(planner={"find": find, "group": 3}, worker={"command": worker})

    assert "cut -d: -f1" in project.cli("check").out.partition("Warning: the repository has no")[2]
    done = project.run(code=1)

    assert done.paths("failed") == ["f01.txt:16:44: message"]
    assert done.paths("accepted") == ["f01.txt", "made.txt"]


@pytest.mark.parametrize(
    ("find", "said"),
    [
        ("seq 7000000", "more than 100,000 paths that do not exist"),
        ("absent-linter . | cut -d: -f1", "absent-linter: not found"),
        ("grep -rl old scr | sort", "scr: No such file"),
        ("grep -lE 'old(' *.txt | sort", "Unmatched"),
        ("absent-linter .; echo f01.txt", "failed in part"),
    ],
)
def test_a_find_that_is_broken_is_refused(project, find, said):
    project.numbered(1)
    project.mission(planner={"find": find})
    assert said in project.run(code=2).err


def test_a_find_that_rightly_finds_nothing_succeeds(project):
    project.numbered(1)
    project.mission(planner={"find": "echo 0 errors >&2; grep -l absent *.txt | sort"})
    assert "matched nothing, so there is nothing to do" in project.run().json["reason"]


def test_a_program_that_is_missing_behind_a_pipe_or_a_negation_fails_the_run(project):
    project.numbered(2)
    worker = "test {paths} = f01.txt && sed -i s/old/new/ {paths} && exit; absent-mod {paths} | cat"
    project.mission(worker={"command": worker}, done_when="! absent-search old")

    done = project.run(code=1)

    assert done.states == {"t1": "accepted", "t2": "failed"}
    assert "absent-mod: not found" in done.tasks["t2"]["reason"]
    assert "absent-search: not found" in done.json["reason"]


def test_paths_that_find_prints_in_a_carried_folder_are_said_to_be_left_out(project):
    project.commit({".gitignore": "vendor\n"})
    project.write({"vendor/a.txt": "old\n"})
    project.mission(planner={"find": "ls vendor/*"}, repo={"carry": ["vendor"]})

    assert "1 untracked path left out" in project.run().json["reason"]
