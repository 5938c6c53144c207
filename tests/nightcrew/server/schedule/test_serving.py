"""`serve` with mission files, as its users have it."""

import hmac
import json
import re
import shutil
from http.client import HTTPConnection
from pathlib import Path

import pytest

from tests.cluster import get
from tests.deploy.prometheus import FOLDER, promtool
from tests.loopback.forge import Forge
from tests.loopback.inbox import Hooks
from tests.loopback.roles import renew
from tests.nightcrew.server.schedule.in_memory import noon
from tests.nightcrew.server.schedule.serving import serve, windows
from tests.project import wait_until
from tests.scrape import scrape

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[4]
SECRET = "0123456789abcdef0123"
NOTIFY = [{"kind": "webhook", "url_env": "HOOK"}]


@pytest.fixture
def hooks(project):
    with Hooks() as hooks:
        project.env |= {"HOOK": hooks.url("/told"), "BEAT": hooks.url("/beat"), "SIGNING": SECRET}
        yield hooks


def post(server, body, headers, name="job"):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=30)
    try:
        connection.request("POST", f"/hooks/{name}", body, headers)
        answer = connection.getresponse()
        return answer.status, json.loads(answer.read())
    finally:
        connection.close()


def github(body, delivery, secret=SECRET):
    signature = hmac.digest(secret.encode(), body, "sha256").hex()
    return {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Delivery": delivery}


def gitlab(key):
    return {"X-Gitlab-Token": SECRET, "Idempotency-Key": key}


def told(hooks, count):
    wait_until(lambda: len(hooks.at("/told")) >= count, "a notification")
    return [sent.body["title"].partition(" ")[2] for sent in hooks.at("/told")]


def test_events_run_once_and_nothing_to_do_is_not_could_not_look(project, hooks):
    project.numbered(1)
    look = 'grep -q work "$(grep -q blind $NIGHTCREW_EVENT_FILE || echo $NIGHTCREW_EVENT_FILE)"'
    schedule = {"webhook_secret_env": "SIGNING", "precheck": look, "heartbeat_url_env": "BEAT"}
    project.mission(schedule=schedule, notify=NOTIFY)
    server = serve(project, "nightcrew.toml")

    assert post(server, b"work", {})[0] == 403
    assert post(server, b"work", github(b"work", "1", "another secret"))[0] == 403
    assert post(server, b"work", github(b"work", "1"), "other")[0] == 403
    assert post(server, b"x" * (512 * 1024 + 1), gitlab("0"))[0] == 413
    assert post(server, b"hi", github(b"hi", "0") | {"X-GitHub-Event": "ping"})[0] == 200
    assert post(server, b"idle", github(b"idle", "1"))[0] == 202
    assert post(server, b"idle", github(b"idle", "replayed")) == (200, {"status": "duplicate"})
    assert post(server, b"blind", gitlab("2"))[0] == 202
    assert post(server, b"other", gitlab("2")) == (200, {"status": "duplicate"})
    server.wait_for("could_not_look")
    assert told(hooks, 1) == ["could not look"]
    (notice,) = project.cli("notifications", "--schedule", "--ack-all", "--json").json[
        "notifications"
    ]
    assert notice["stage"] == "acknowledged"

    good = (project.root / "nightcrew.toml").read_text()
    project.write({"nightcrew.toml": good + "oops"})
    run = post(server, b"work; $(touch x) \xff", gitlab("../3"))[1]["run"]
    assert sorted(told(hooks, 3)[1:]) == ["broken mission", "could not run"]
    assert scrape(server.port)["schedule_failing", "job"] == 1
    project.write({"nightcrew.toml": good.replace("s/old/new/", "s/old/edited/")})
    project.cli("windows", "--resume", run)
    server.wait_for(": succeeded")

    assert [(window["event"], window["outcome"]) for window in windows(project)] == [
        ("1", "nothing_to_do"),
        ("2", "could_not_look"),
        ("../3", "succeeded"),
    ]
    assert project.git("show", f"nightcrew/{run}:f01.txt") == "edited"
    assert told(hooks, 4)[3:] == ["succeeded"]
    assert len(hooks.at("/beat")) == 2
    page = get(server.port, "/metrics")[1]
    assert promtool("check", "metrics", text=page) == ""
    exported = set(re.findall(r"^nightcrew_\w+", page, re.MULTILINE))
    rules = (FOLDER / "rules/schedules.yml").read_text()
    assert set(re.findall(r"nightcrew_\w+", rules)) <= exported
    assert all(name in (ROOT / "docs/guides/monitoring.md").read_text() for name in exported)


def test_a_days_budget_is_a_ceiling_on_all_of_its_runs(project, provider, hooks):
    project.numbered(1)
    project.mission(
        worker={"model": project.model(provider, "m", renew)},
        budget={"tokens": 900_000},
        schedule={"webhook_secret_env": "SIGNING", "daily_tokens": 500_000, "timezone": noon()},
        notify=NOTIFY,
    )
    server = serve(project, "nightcrew.toml")
    run = post(server, b"", gitlab("1"))[1]["run"]
    server.wait_for(": succeeded")
    usage = project.cli("status", run, "--json").json["usage"]
    spent = usage["input_tokens"] + usage["output_tokens"]
    calls, text = len(provider.requests), (project.root / "nightcrew.toml").read_text()

    def shows(limit):
        share = "schedule_budget_used_ratio", "daily_tokens", "job"
        wait_until(lambda: scrape(server.port)[share] == spent / limit, "the share that is used")

    shows(500_000)
    for number, (limit, outcome) in enumerate([(spent + 5, "stopped"), (spent, "over_budget")]):
        project.write({"nightcrew.toml": text.replace("500000", str(limit))})
        if outcome == "stopped":
            by_hand = project.run(code=3)
            assert "has 5 left. This run counts there, and may spend 5 " in by_hand.err
        shows(limit)
        post(server, b"", gitlab(f"later-{number}"))
        server.wait_for(f": {outcome}")

    assert len(provider.requests) == calls
    assert told(hooks, 4) == ["succeeded", "stopped: budget", "stopped: budget", "over budget"]


def test_a_moved_branch_runs_in_shadow_and_goes_on_after_a_restart(project, hooks):
    project.numbered(1)
    project.git("init", "--quiet", "--bare", str(remote := project.folder / "remote.git"))
    project.git("remote", "add", "origin", str(remote))
    project.mission(
        repo={"push": True},
        worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"},
        schedule={"branch": "main", "poll": "0.1s", "shadow": True},
        notify=NOTIFY,
    )
    first = serve(project, "nightcrew.toml")
    wait_until((project.home / "schedules/book.jsonl").exists, "the first look")
    moved = project.commit({"more.md": ""})
    project.reached()
    first.kill("run")
    project.release()
    serve(project, "nightcrew.toml").wait_for(": succeeded")

    (window,) = windows(project)
    assert window["run"] == f"job-{moved[:12]}"
    assert f"would have pushed nightcrew/{window['run']}, notified webhook" in window["detail"]
    assert project.git("rev-parse", f"nightcrew/{window['run']}^") == moved
    assert (hooks.posts, project.git("ls-remote", "origin")) == ([], "")


def test_the_nightly_example_runs_on_its_schedule(project):
    project.commit({"a.py": "import os\n\nprint(1)\n", "test_a.py": "def test_a():\n    pass\n"})
    shutil.copy(ROOT / "examples/nightly/nightcrew.toml", file := project.root / "nightcrew.toml")
    file.write_text(file.read_text().replace('"0 2 * * *"', '"* * * * * *"'))
    server = serve(project, "nightcrew.toml")
    server.wait_for(": succeeded")
    server.process.terminate()
    server.finish(0)

    window = next(w for w in windows(project) if w["outcome"] == "succeeded")
    assert "import" not in project.git("show", f"nightcrew/{window['run']}:a.py")


def test_a_closed_change_is_not_proposed_again_and_a_dead_channel_is_not_silent(project, hooks):
    project.numbered(1)
    hooks.answers["/told"] = [(404, {})]
    schedule = {"webhook_secret_env": "SIGNING", "heartbeat_url_env": "BEAT"}
    with Forge(project) as forge:
        project.mission(schedule=schedule, notify=NOTIFY, pull_request=forge.table())
        server = serve(project, "nightcrew.toml")
        post(server, b"go", gitlab("1"))
        server.wait_for(": succeeded.")
        forge.pulls[0].state = "closed"
        project.commit({"other": "The base moves on.\n"})
        post(server, b"go", gitlab("2"))
        server.wait_for(": succeeded.", times=2)

    first, second = windows(project)
    assert first["detail"].startswith("No channel took")
    assert [beat.body["run"] for beat in hooks.at("/beat")] == [second["run"]]
    assert len(forge.pulls) == 1
    assert "holds this very change" in hooks.at("/told")[1].body["body"]
