import json
import signal

import pytest

from common.domain.protocol.events import FORMAT
from tests.cluster import free_ports, get
from tests.deploy.prometheus import panels, promtool, scraping
from tests.loopback import Fault, steps
from tests.project import wait_until
from tests.scrape import scrape

pytestmark = pytest.mark.slow

FIELDS = {"time", "level", "role", "run", "task", "attempt", "job", "mission_version", "message"}


def of(port, name):
    return {key[1:]: value for key, value in scrape(port).items() if key[0] == name and value}


def test_a_run_is_exported_by_the_planner_that_schedules_it_and_counts_once(project, url, hire):
    project.numbered(20)
    command = f"case {{paths}} in f20.txt) {project.hold()};; esac; sed -i s/old/new/ {{paths}}"
    project.mission(worker={"command": command})
    first, second, working = free_ports(3)
    (planner,) = hire(url, "planner", "--metrics-port", first)
    (judge,) = hire(url, "judge")
    run = project.start("submit", "--nats", url, "--wait", "--json")

    # More than the line that is posted to the bus, and with no worker to ask.
    wait_until(lambda: 20 in of(first, "queue_depth").values(), "a full queue")
    ((label,),) = of(first, "run_log_sequence")
    assert of(first, "queue_depth")["work", label] == 20
    wait_until(lambda: ("work", label, "queued") in of(first, "oldest_job_age_seconds"), "an age")

    (worker,) = hire(url, "worker", "--metrics-port", working, "--slots", 3)
    hire(url, "planner", "--metrics-port", second)
    wait_until(lambda: of(first, "tasks").get((label, "accepted")) == 19, "all but one task")
    assert of(working, "slots") == {("work", "worker"): 3}
    assert of(working, "slots_busy") == {("work", "worker"): 1}
    assert not of(second, "tasks")
    assert not of(working, "tasks")
    assert promtool("check", "metrics", text=get(first, "/metrics")[1]) == ""
    before = of(first, "run_log_sequence")[label,]

    planner.process.send_signal(signal.SIGKILL)
    project.release()
    run.finish(0)
    wait_until(lambda: of(second, "run_status") == {(label, "succeeded"): 1}, "the end")
    assert of(second, "tasks") == {(label, "accepted"): 20}
    assert of(second, "verdicts_total") == {(label, "accept"): 20}
    assert of(second, "attempt_duration_seconds_count") == {(label,): 20}
    assert of(second, "run_log_sequence")[label,] > before

    lines = [json.loads(x) for p in (planner, worker, judge) for x in p.err.splitlines()]
    assert all(line.keys() >= FIELDS for line in lines)
    assert [
        (x["role"], x["run"], x["attempt"], x["mission_version"], x["message"])
        for x in lines
        if x["task"] == "t20"
    ] == [
        ("worker", f"{label}-1", 1, 1, "work job started"),
        ("worker", f"{label}-1", 1, 1, "work job ended: attempted"),
        ("judge", f"{label}-1", 1, 1, "judge job started"),
        ("judge", f"{label}-1", 1, 1, "judge job ended: accept"),
    ]


def test_stopped_runs_and_missing_roles_show_and_outlast_a_planner(project, provider, url, hire):
    project.numbered(2)
    provider.add("m", steps(Fault(401, message="Incorrect API key provided")))
    (file := project.folder / "models.toml").write_text(provider.toml("coder", "m", "chat"))
    planning, working = free_ports(2)

    def submit(name, *options, code=0, **keys):
        project.mission(name=name, sandbox=None, **keys)
        project.cli("submit", "--nats", url, *options, code=code)

    with scraping(project.folder / "prometheus", planning, working) as prometheus:

        def shown(panel):
            return prometheus.values(panels()[panel][0]).get(None)

        def stopped():
            alerts = prometheus.api("alerts")["alerts"]
            return [
                a["annotations"]
                for a in alerts
                if a["labels"]["alertname"] == "NightcrewRunStopped"
            ]

        assert (shown("Since progress"), shown("Waiting for a person")) == (None, None)
        assert shown("Planners up") == 0
        (planner,) = hire(url, "planner", "--models", file, "--metrics-port", planning)
        hire(url, "judge", "--models", file)
        submit("asks", "--wait", code=3, approval={"plan": True})
        submit("key", worker={"model": "coder"})
        project.wait_for_status(lambda run: len(run["tasks"]) == 2, "--nats", url)
        wait_until(lambda: "2 queued for a worker" in project.cli("status", "--nats", url).out)
        assert project.cli("status", "--nats", url, "--json").json["missing_roles"] == ["worker"]

        key = {"TEST_KEY": provider.key}
        hire(url, "worker", "--models", file, "--metrics-port", working, env=key)
        wait_until(lambda: shown("Model errors, 15 minutes"), "the first error")
        assert ("model_errors_total", "outage", "m", "worker") in scrape(working)
        planner.process.kill()
        wait_until(lambda: shown("Planners up") == 0, "the planner to be missed")
        assert shown("Waiting for a person") is None

        hire(url, "planner", "--models", file, "--metrics-port", planning)
        wait_until(lambda: (shown("Waiting for a person"), shown("Stopped runs")) == (1, 2), "both")
        wait_until(lambda: any("401" in a["description"] for a in stopped()), "the reason")
        (label,) = prometheus.values('nightcrew_run_stopped{kind="environment"} == 1', "run")
        project.cli("cancel", label, "--nats", url)
        wait_until(lambda: shown("Stopped runs") == 1 and not stopped(), "the alert to end")
        assert prometheus.values("nightcrew_build_info", "format") == {str(FORMAT): 1}


def test_a_role_that_cannot_start_says_why_in_one_line_without_the_operators_key(project):
    (file := project.folder / "models.toml").write_text(
        '[models.m]\nprovider = "openai"\nname = "m"\napi_key_env = "PLAIN"\n'
    )
    # The key is something that the error would otherwise repeat.
    (port,) = free_ports(1)
    options = ("--nats", f"nats://127.0.0.1:{port}", "--models", file)
    done = project.cli("worker", *options, env={"PLAIN": f"127.0.0.1:{port}"}, code=2)

    (line,) = done.err.splitlines()
    assert line.startswith("Error: Cannot reach the bus")
    assert "nats-server -js" in line
    assert "[secret: PLAIN]" in line
