"""A campaign on a fleet, on a schedule, with pull requests, and from Python."""

import pytest

from nightcrew import api
from tests.loopback.forge import PROJECT, Forge
from tests.nightcrew.server.schedule.serving import serve, windows
from tests.project import wait_until
from tests.server import user_server

pytestmark = pytest.mark.slow


def test_a_colleague_joins_a_submitted_campaign_and_nothing_is_done_twice(project, repos, hire):
    each = [*repos.add(*"ab"), "../missing"]
    worker = {"command": f"echo {{paths}} >> {project.shared}/trace; echo new > {{paths}}"}
    project.mission(repo={"each": each}, worker=worker)
    elsewhere = {"NIGHTCREW_HOME": str(project.folder / "colleague")}
    with user_server(project.folder / "server", "-js", "-sd", ".") as url:
        bus = ("--nats", url)
        project.cli("submit", *bus)
        assert "waits for a planner and a worker" in project.cli("status", *bus).out
        project.cli("pause", *bus, "--repo", "b")
        hire(url, "planner worker judge")
        project.wait_for_status(lambda now: now["status"] == "stopped", *bus)
        project.cli("resume", "job", *bus, cwd=project.folder, env=elsewhere)

        done = project.cli("submit", *bus, "--wait", "--json", env=elsewhere, code=1)

        rows = done.json["repositories"]
        assert [row["status"] for row in rows] == ["succeeded", "succeeded", "refused"]
        assert sorted(project.trace()) == ["a.txt", "b.txt"]
        assert repos["b"].git("rev-parse", "nightcrew/job") == rows[1]["head"]
        assert project.cli("status", *bus, "--json").json["repositories"] == rows
        repos["a"].git("branch", "-D", "nightcrew/job")
        repos["a"].cli("fetch", "job", "--repo", "a", *bus)
        assert repos["a"].on_branch("a.txt") == "new"

        project.cli("submit", *bus, "--wait", "--fresh", env=elsewhere, code=1)
        assert len(project.trace()) == 4


def test_a_window_runs_only_where_the_precheck_finds_work(project, repos):
    each = repos.add(*"ab")
    repos["b"].commit({"b.txt": "new\n"})
    project.mission(repo={"each": each}, schedule={"once": True, "precheck": "grep -q old *.txt"})

    serve(project, "nightcrew.toml")

    wait_until(lambda: [w["outcome"] for w in windows(project)] == ["succeeded"], "the window")
    assert repos["a"].git("show", "nightcrew/job-once:a.txt") == "new"
    rows = project.cli("status", "job-once", "--json").json["repositories"]
    assert [len(row["tasks"]) for row in rows] == [1, 0]


def test_the_table_has_each_pull_request_and_asks_the_forge_only_on_request(project, repos):
    a, no_remote = repos.add(*"ab")
    with Forge(repos["a"]) as forge:
        project.env |= repos["a"].env
        repo = {"each": [a, no_remote], "override": {a: {"project": PROJECT}}}
        project.mission(repo=repo, pull_request=forge.table(project=None))

        first, second = project.run(code=1).json["repositories"]

        assert [pull["state"] for pull in first["pull_requests"]] == ["open"]
        assert (second["status"], "origin" in second["reason"]) == ("refused", True)
        (pull,), asked = forge.pulls, len(forge.requests)
        pull.checks, pull.conflicts = ["failure"], True
        assert first["pull_requests"][0]["url"] in project.cli("status").out
        assert len(forge.requests) == asked
        row = next(x for x in project.cli("status", "--forge").out.splitlines() if x.startswith(a))
        assert row.split()[-3:] == ["open", "failing", "yes"]
        assert "| open | failing | yes |" in project.cli("report", "--forge").out


def test_a_program_gets_events_and_summaries_by_repository(project, repos):
    each = [*repos.add("a"), "../missing"]
    project.mission(repo={"each": each})

    with api.start(project.root / "nightcrew.toml", env=project.env) as run:
        assert {event.repository for event in run.events()} == {"../a"}
        rows = run.wait().repositories

    assert [(r.repository, r.status) for r in rows] == [
        ("../a", "succeeded"),
        ("../missing", "refused"),
    ]
