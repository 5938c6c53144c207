import json
import os
import pty
import re
import socket
import subprocess
import urllib.request
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.project import BIN, Project, wait_until


def test_a_migration_lands_one_commit_for_each_task_and_reports_it(project):
    names = project.numbered(3)
    base = project.commit({"done.txt": "new\n"})
    project.mission(planner={"glob": "*.txt", "check": "grep -q new {paths}"})

    done = project.run()

    facts = done.json
    assert {key: facts[key] for key in ("run", "status", "reason", "branch", "base", "head")} == {
        "run": "job",
        "status": "succeeded",
        "reason": None,
        "branch": "nightcrew/job",
        "base": base,
        "head": project.git("rev-parse", "nightcrew/job"),
    }
    assert (done.paths("accepted"), done.paths("skipped")) == (names, ["done.txt"])
    assert facts["usage"]["usd"] == facts["usage"]["model_calls"] == 0
    assert sorted(project.landed()) == ["t2", "t3", "t4"]
    assert project.git("rev-list", "--merges", project.branch) == ""
    assert project.files_on_branch() == ["done.txt", *names]
    assert {project.on_branch(name) for name in names} == {"new"}
    assert done.err.rstrip().endswith(f"git log -p {base[:10]}..nightcrew/job")
    assert project.git("fsck", "--strict", "--no-dangling") == ""
    assert project.status().json == facts
    assert not project.worktrees()


def test_a_repository_with_nightcrews_package_names_migrates_and_its_checkout_is_untouched(project):
    trap = 'raise SystemExit("the repository was imported")\nVALUE = "old"\n'
    packages = ("common", "worker", "planner", "judge")
    project.commit({f"{name}/__init__.py": trap for name in packages} | {"nats.py": trap})
    project.write({"stashed": "x"})
    project.git("stash", "--include-untracked")
    project.write({"common/__init__.py": trap + "# edited\n", "untracked": "x", "staged": "x"})
    project.git("add", "staged")
    project.mission(planner={"glob": "*/__init__.py"})
    before = project.fingerprint()

    done = project.run(env={"PYTHONPATH": f".:{project.root}"})

    assert project.fingerprint() == before
    assert "uncommitted changes are left out" in done.err
    for name in packages:
        assert project.on_branch(f"{name}/__init__.py") == trap.replace("old", "new").strip()


def test_odd_paths_are_just_paths(tmp_path):
    project = Project(tmp_path, "a 'repo' $(x) é")
    names = ["a b", "it's", 'say "hi"', "$(touch x)", "`id`", "-rf", "é/日本", "[id]*", "new\nline"]
    project.commit(dict.fromkeys(names, "old\n"))
    project.mission(
        name="café", planner={"find": "git grep -l old", "check": "grep -q new {paths}"}
    )

    done = project.run()

    assert done.paths("accepted") == sorted(names) == sorted(project.files_on_branch())
    assert {project.on_branch(name) for name in names} == {"new"}
    project.close()


def test_a_find_that_matches_nothing_says_so_and_can_be_corrected(project):
    project.numbered(1)
    project.mission(planner={"find": "git grep -l absent"})

    done = project.run()

    assert "planner.find matched nothing" in done.err
    assert (done.json["status"], done.json["tasks"]) == ("succeeded", [])

    project.mission(planner={"find": "git grep -l old"})
    (project.root / "below").mkdir()
    assert project.run(cwd=project.root / "below").states == {"t1": "accepted"}


def test_a_task_file_orders_tasks_and_blocks_what_follows_a_failure(project):
    project.commit({"log": ""})
    planner = project.task_file(
        {"id": "late", "title": "Late", "paths": ["log"], "after": ["early"]},
        {"id": "early", "title": "Early", "description": "Go first.", "paths": ["log"]},
        {"id": "bad", "title": "Bad", "paths": ["b"], "check": "echo no good; false"},
        {"id": "heir", "title": "Heir", "paths": ["h"], "after": ["bad"]},
    )
    command = (
        'echo "$NIGHTCREW_TASK_ID $NIGHTCREW_ATTEMPT" >> {paths}; '
        f'cp "$NIGHTCREW_PROMPT_FILE" {project.shared}/$NIGHTCREW_TASK_ID'
    )
    project.mission(planner=planner, worker={"command": command, "attempts": 2})

    done = project.run(code=1)

    assert done.states == {
        "late": "accepted",
        "early": "accepted",
        "bad": "failed",
        "heir": "blocked",
    }
    assert project.on_branch("log") == "early 1\nlate 1"
    assert done.tasks["bad"]["attempts"] == 2
    assert "Go first." in (project.shared / "early").read_text()
    assert "Say new instead of old." in (project.shared / "early").read_text()
    assert "no good" in (project.shared / "bad").read_text().partition("was refused")[2]
    summary = done.err.partition("Needs you:")[2]
    assert summary.index("bad") < summary.index("heir") < summary.index("Review the branch")


def test_a_ladder_gives_the_next_rung_only_what_the_first_could_not_do(project):
    project.commit({"easy.txt": "old\n", "hard.txt": "OLD\n"})
    second = f"echo {{paths}} >> {project.shared}/trace; echo new > {{paths}}"
    project.mission(
        planner={"glob": "*.txt", "check": "grep -q new {paths}"},
        worker=[{"command": "sed -i s/old/new/ {paths}"}, {"command": second}],
    )

    done = project.run()

    assert [task["attempts"] for task in done.json["tasks"]] == [1, 2]
    assert project.trace() == ["hard.txt"]


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
def test_a_command_that_hangs_is_killed_with_its_children_and_costs_only_its_task(project, kind):
    project.numbered(2)
    hang = "case {paths} in f01.txt) setsid sleep 1000 & sleep 1000;; esac"
    project.mission(
        worker={"command": f"{hang}; sed -i s/old/new/ {{paths}}"},
        budget={"command_time": "3s"},
        sandbox={"kind": kind},
    )

    done = project.run(code=1)

    assert done.states == {"t1": "failed", "t2": "accepted"}
    assert done.tasks["t1"]["cause"] == "timeout"
    assert not project.processes()


def test_commands_get_set_up_and_carried_files_but_no_secret_and_no_checkout(project):
    project.commit({".gitignore": "deps/\n", "a.txt": "old\n", "b.txt": "old\n"})
    project.write({"deps/lib": "carried\n", "private": "untracked\n"})
    probe = (
        "cat deps/lib made/here private > {paths}; printenv SECRET >> {paths}; touch deps/x; true"
    )
    project.mission(
        repo={"carry": ["deps"], "setup": "mkdir made && echo set-up > made/here"},
        worker={"command": probe},
        judge={"gate": "test -e made/here && test -e deps/lib"},
    )

    project.run("--workers", 1, env={"SECRET": "hunter2"})

    assert project.on_branch("a.txt") == project.on_branch("b.txt") == "carried\nset-up"
    assert project.files_on_branch() == [".gitignore", "a.txt", "b.txt"]
    assert not (project.root / "deps/x").exists()


def test_done_when_has_the_last_word_either_way(project):
    project.numbered(2)
    project.mission(done_when="echo still missing; test -e missing")
    unmet = project.run(code=1)
    assert set(unmet.states.values()) == {"accepted"}
    assert "still missing" in unmet.json["reason"]

    project.mission(
        name="other", done_when="grep -q new f01.txt", judge={"gate": "grep -q old f02.txt"}
    )
    assert project.run().states == {"t1": "accepted", "t2": "failed"}


def test_a_search_is_repeated_for_paths_that_the_last_iteration_brought_up(project):
    project.commit({"a.txt": "old\n"})
    project.mission(
        done_when="! git grep -q old",
        repo={"allow": ["b.txt"]},
        planner={"find": "git grep -l old"},
        worker={"command": "test -e b.txt || echo old > b.txt; echo new > {paths}"},
    )

    done = project.run()

    assert (done.json["iterations"], done.paths("accepted")) == (2, ["a.txt", "b.txt"])


def test_a_repository_can_be_named_by_url(project):
    project.numbered(1)
    project.mission(repo={"url": f"file://{project.root}"})

    done = project.run()

    clone = re.search(r"git -C (\S+) log", done.err)[1]
    assert project.git("-C", clone, "show", "nightcrew/job:f01.txt") == "new"


def test_runs_started_together_all_finish_and_the_same_one_does_not_run_twice(project):
    project.numbered(2)
    runs = []
    for name in ("one", "two"):
        command = f"{project.hold(name)}; sed -i s/old/new/ {{paths}}"
        project.mission(name=name, worker={"command": command})
        (project.root / "nightcrew.toml").rename(project.root / f"{name}.toml")
        runs.append(project.start("run", f"{name}.toml", "--json"))
    project.reached("one")
    project.reached("two")

    assert "is going already" in project.cli("run", "one.toml", code=2).err
    assert project.cli("status", "one", "--json").json["status"] == "running"
    project.release("one")
    project.release("two")
    assert [run.finish(0).json["run"] for run in runs] == ["one", "two"]


def test_metrics_describe_the_run_while_it_goes(project):
    project.numbered(3)
    command = f"case {{paths}} in f03.txt) {project.hold()};; esac; sed -i s/old/new/ {{paths}}"
    project.mission(worker={"command": command}, budget={"time": "1h"})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "Choose another" in project.cli("run", "--metrics-port", port, code=2).err
    run = project.start("run", "--metrics-port", port)

    run.wait_for("landed as", times=2)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = direct.open(f"http://127.0.0.1:{port}/metrics").read().decode()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    project.release()
    run.finish(0)

    assert (samples["nightcrew_tasks", "accepted"], samples["nightcrew_tasks", "working"]) == (2, 1)
    assert samples["nightcrew_verdicts_total", "accept"] == 2
    assert samples["nightcrew_attempt_duration_seconds_count",] == 2
    assert samples["nightcrew_gate_duration_seconds_count",] >= 2
    assert samples["nightcrew_queue_depth", "work"] == 0
    assert 0 < samples["nightcrew_budget_used_ratio", "time"] < 1


def test_a_terminal_gets_a_live_view_in_which_titles_stay_text(project):
    project.numbered(1)
    project.mission(
        planner=project.task_file({"title": "[red]Port[/] it", "paths": ["f01.txt"]}),
        worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"},
    )
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    env = project.env | {"TERM": "xterm", "COLUMNS": "120", "LINES": "30"}
    argv, screen = [BIN / "nightcrew", "run", "--json"], bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return text.encode() in screen

    with subprocess.Popen(
        argv, cwd=project.root, env=env, stdout=subprocess.PIPE, stderr=theirs
    ) as run:
        try:
            wait_until(lambda: shows("[red]Port[/] it, attempt 1 by the command"))
            assert all(map(shows, ("0/1", "spent $0.00", "time left")))
        finally:
            project.release()
        wait_until(lambda: shows("Review the branch"))
        assert json.load(run.stdout)["status"] == "succeeded"
    os.close(ours)
    os.close(theirs)
