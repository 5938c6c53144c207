"""One mission over many repositories, on one machine."""

import pytest

from tests.project import wait_until


def statuses(done):
    return {row["repository"]: row["status"] for row in done.json["repositories"]}


@pytest.mark.slow
def test_each_repository_gets_its_branch_and_a_broken_one_holds_up_no_other(project, repos):
    a, red, _, partly = repos.add("a", "red", "far", "partly")
    repos["red"].commit({"broken": ""})
    repos["partly"].commit({"bad.txt": "old\n"})
    (project.folder / "a" / "inner").mkdir()
    url, gone = f"file://{project.folder}/far", "https://me:s3cr3t-word@127.0.0.1:1/gone.git"
    each = [a, red, "../missing", url, gone, partly, "../a/inner", str(project.folder / "a")]
    project.mission(
        repo={"each": each}, judge={"gate": "! test -e broken && ! grep -s new bad.txt"}
    )

    done = project.run(code=1)

    assert list(statuses(done).items()) == [
        (a, "succeeded"),
        (red, "refused"),
        ("../missing", "refused"),
        (url, "succeeded"),
        ("https://127.0.0.1:1/gone.git", "refused"),
        (partly, "incomplete"),
        ("../a/inner", "refused"),
        (str(project.folder / "a"), "refused"),
    ]
    assert "s3cr3t" not in done.out + done.err
    assert done.json["status"] == "incomplete"
    assert done.json["repositories"][0]["head"] == repos["a"].git("rev-parse", "nightcrew/job")
    assert repos["a"].on_branch("a.txt") == repos["partly"].on_branch("partly.txt") == "new"
    assert repos["red"].git("branch", "--list", "nightcrew/*") == ""
    assert statuses(project.status()) == statuses(done)
    table = project.cli("status").out
    assert "../missing: " in table
    assert "Correct repo.each" in table
    assert [line.split()[:5] for line in table.splitlines() if line.startswith(partly)] == [
        [partly, "incomplete", "1", "of", "2"]
    ]
    assert "Tasks: 3 accepted, 1 failed." in table
    report = project.cli("report").out
    assert "What needs you in ../partly" in report
    assert "--run job:../partly" in report
    assert "<td>../partly</td>" in project.cli("report", "--html").out
    as_json = project.cli("report", "--json")
    assert statuses(as_json) == statuses(done)
    assert as_json.json["repositories"][0]["landed"]

    # Each run is an ordinary one, by name and from inside its repository.
    assert "--repo" in project.cli("show", "bad.txt", code=2).err
    assert "gate" in project.cli("show", "bad.txt", "--repo", "partly").out
    assert "Did you mean" in project.cli("status", "--repo", "partli", code=2).err
    assert repos["partly"].status().paths("failed") == ["bad.txt"]
    listed = project.cli("runs", "--json").json["runs"]
    assert len(listed) == 3
    assert project.cli("status", "--json", listed[0]["run"]).json["status"] == listed[0]["status"]

    # A repository that was put right gets its run, and the others are left as they are.
    repos["red"].git("rm", "--quiet", "broken")
    repos["red"].commit()
    project.mission(repo={"each": [a, red, partly]})
    assert "../partly: Reopened 1 task" in project.cli("retry").err
    again = project.run()
    assert again.json["repositories"][0] == done.json["repositories"][0]
    assert repos["red"].on_branch("red.txt") == repos["partly"].on_branch("bad.txt") == "new"

    project.cli("drop", "bad.txt", "--repo", "partly")
    assert statuses(project.run(code=1))[partly] == "incomplete"
    assert repos["partly"].on_branch("bad.txt") == "old"


def test_gates_are_detected_or_overridden_and_check_shows_them(project, repos):
    make = {"Makefile": "test:\n\tgrep -q . x.txt\n", "x.txt": "old\n"}
    repos.add("made", "cloned", files=make)
    repos.add("own", "none")
    own = {"gate": "test -e prepared", "setup": "touch prepared"}
    project.env["WHERE"] = str(project.folder)
    listing = r'printf "../made\r\n\nfile://$WHERE/cloned\n../own\n../none\n../made\n"'
    project.mission(repo={"each_from": listing, "override": {"../own/": own}}, judge=None)

    checked = project.cli("check", code=2)
    done = project.run(code=1)

    rows = [" ".join(line.split()) for line in checked.out.splitlines()[-4:]]
    assert rows == [
        "../made passed make test (detected)",
        f"file://{project.folder}/cloned passed make test (detected)",
        "../own passed test -e prepared touch prepared",
        "../none failed",
    ]
    assert list(statuses(done).values()) == ["succeeded"] * 3 + ["refused"]
    assert "No test command was found" in done.json["repositories"][3]["reason"]


def test_a_listing_that_fails_or_is_empty_is_an_error(project):
    for command, fault in [
        ("echo ../a; echo denied >&2; exit 4", "denied"),
        (":", "no repository"),
    ]:
        project.mission(repo={"each_from": command})
        done = project.run(code=2)
        assert done.json["status"] == "refused"
        assert fault in done.err


def test_a_mistyped_glob_does_not_go_on_succeeding(project, repos):
    repo = {"each": repos.add("a")}
    project.mission(repo=repo, planner={"find": "git ls-files | grep text || true"})
    assert project.run().json["repositories"][0]["tasks"] == []
    assert "nothing was done" in project.run().err

    project.mission(repo=repo)
    project.run()

    assert repos["a"].on_branch("a.txt") == "new"


@pytest.mark.slow
def test_kills_lose_and_repeat_nothing(project, repos):
    each = repos.add(*"abcde")
    log = f"echo {{paths}} >> {project.shared}/trace"
    stall = f"case {{paths}} in b.txt) {project.hold('b')};; d.txt) {project.hold('d')};; esac"
    project.mission(
        repo={"each": each}, worker={"command": f"{stall}; {log}; echo new > {{paths}}"}
    )

    for name in "bd":
        run = project.start("run", "--workers", "1")
        project.reached(name)
        now = project.status()
        assert now.json["status"] == "running"
        assert statuses(now)["../e"] == "running"
        assert "going already" in project.run(code=2).err
        run.kill("run", "bus", "worker", "planner", "judge")
        run.finish()
        wait_until(lambda: not project.processes(), "the processes to end")
        assert project.status().json["status"] == "stopped"
        project.release(name)

    assert set(statuses(project.run()).values()) == {"succeeded"}
    assert sorted(project.trace()) == [f"{name}.txt" for name in "abcde"]
    assert all(len(repo.landed()) == 1 for repo in repos.values())


@pytest.mark.slow
def test_a_pilot_is_spread_over_repositories_and_fresh_starts_all_anew(project, repos):
    each = repos.add(*"abc", files={"1.txt": "old\n", "2.txt": "old\n"})
    project.mission(repo={"each": each})

    pilot = project.run("--pilot", "2", code=3)

    accepted = [
        [t["state"] for t in r["tasks"]].count("accepted") for r in pilot.json["repositories"]
    ]
    assert sorted(accepted) == [0, 1, 1]
    assert "all 3 have about 6 tasks" in pilot.err
    project.run()
    assert [len(repo.landed()) for repo in repos.values()] == [2, 2, 2]

    repos["a"].mission()
    assert "many repositories" in repos["a"].run(code=2).err
    project.mission(repo={"each": each}, worker={"command": "echo newer > {paths}"})
    project.run("--fresh")
    for repo in repos.values():
        assert repo.on_branch("1.txt") == "newer"
        assert repo.git("show", "nightcrew/job.1:1.txt") == "new"


@pytest.mark.slow
def test_orders_reach_all_repositories_or_one_even_before_their_turn(project, repos):
    a, b, c = each = repos.add(*"abc")
    worker = {"command": f"{project.hold()}; echo new > {{paths}}"}
    project.mission(repo={"each": each}, worker=worker)
    run = project.start("run", "--json", "--workers", "1")
    project.reached()

    project.cli("cancel", "--repo", "c")
    project.cli("pause")
    project.release()

    paused = statuses(run.finish(3))
    assert paused[a] in ("stopped", "succeeded")
    assert (paused[b], paused[c]) == ("stopped", "cancelled")
    assert statuses(project.run(code=1)) == {a: "succeeded", b: "succeeded", c: "cancelled"}
    project.cli("retry")
    project.run()


def test_a_wait_for_a_person_lets_the_next_repository_start(project, repos):
    each = repos.add(*"ab")
    project.mission(repo={"each": each}, approval={"plan": True}, budget={"human_wait": "1h"})
    run = project.start("run", "--json", "--workers", "1")
    run.wait_for("waits for approval", times=2)

    project.cli("approve", "plan")

    assert set(statuses(run.finish(0)).values()) == {"succeeded"}


@pytest.mark.slow
def test_a_reload_reaches_the_repositories_that_wait(project, repos):
    each = repos.add(*"ab")
    project.mission(
        repo={"each": each}, worker={"command": f"{project.hold()}; echo 1 > {{paths}}"}
    )
    run = project.start("run", "--workers", "1")
    project.reached()

    project.mission(repo={"each": each}, worker={"command": "echo 2 > {paths}"})
    project.cli("reload")
    project.release()

    run.finish(0)
    assert (repos["a"].on_branch("a.txt"), repos["b"].on_branch("b.txt")) == ("1", "2")
    repos["b"].commit({"more.txt": "old\n"})
    project.cli("rebase")
    project.run()
    assert repos["b"].on_branch("more.txt") == "2"


def test_gates_that_could_meet_take_turns_across_repositories(project, repos):
    lock = project.shared / "port"
    gate = f"mkdir {lock} && sleep 0.1 && rmdir {lock}"
    project.mission(repo={"each": repos.add(*"abc")}, judge={"gate": gate})

    assert project.run().json["gate_runs"] == 6


def test_a_pilot_passes_over_repositories_without_work_and_a_respelt_one_is_not_redone(
    project, repos
):
    repos.add("a", files={"other": ""})
    repos.add("b", files={"1.txt": "old\n", "2.txt": "old\n"})
    url = f"file://{project.folder}/b"
    idle = [f"../gone{number}" for number in range(30)]
    planner = {"find": "git ls-files '*.txt'"}
    project.mission(repo={"each": [*idle, "../a", url]}, planner=planner)

    row = project.run("--pilot", "1", code=3).json["repositories"][-1]

    assert [task["state"] for task in row["tasks"]].count("accepted") == 1

    project.mission(repo={"each": [f"{url}/"]}, planner=planner)
    (row,) = project.run(code=1).json["repositories"]
    assert f"under the entry {url}." in row["reason"]
