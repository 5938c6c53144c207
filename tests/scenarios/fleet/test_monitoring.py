import json
import signal

from tests.cluster import free_ports, get
from tests.deploy.prometheus import promtool
from tests.project import wait_until
from tests.scrape import scrape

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
