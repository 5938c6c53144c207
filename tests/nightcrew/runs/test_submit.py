import os
import signal

import pytest

from tests.server import user_server


@pytest.fixture
def url(tmp_path):
    with user_server(tmp_path / "server", "-js", "-sd", ".") as url:
        yield url


def hire(project, url, role, name=None):
    """A role process with a home of its own, as on another host."""
    home = {"NIGHTCREW_HOME": str(project.folder / f"home-{name or role}")}
    process = project.start(role, "--nats", url, cwd=project.folder, env=home)
    process.wait_for("serves")
    return process


@pytest.mark.slow
def test_processes_that_share_only_the_bus_do_a_submitted_run(project, url):
    names = project.numbered(5)
    project.mission(judge={"gate": "grep -q old f05.txt && git log -1"})
    assert project.cli("submit", "--nats", url, "--json").json["status"] == "running"
    crew = [hire(project, url, role) for role in ("planner", "worker", "judge")]

    done = project.cli("submit", "--nats", url, "--wait", "--json", code=1)

    assert done.paths("accepted") == names[:4]
    assert project.git("rev-parse", project.branch) == done.json["head"]
    assert project.cli("status", "--nats", url, "--json").json == done.json
    assert "+new" in project.cli("show", "t5", "--nats", url).out

    project.mission()
    again = project.cli("submit", "--nats", url, "--wait", "--json", "--fresh")
    assert again.paths("accepted") == names
    for process in crew:
        process.process.terminate()
        process.finish(0)


@pytest.mark.slow
def test_frozen_processes_are_replaced_and_do_no_harm_when_they_wake(project, url):
    project.numbered(1)
    project.mission(worker={"command": f"{project.hold()}; echo again >> {{paths}}"})
    frozen = [hire(project, url, role) for role in ("planner", "worker")]
    hire(project, url, "judge")
    run = project.start("submit", "--nats", url, "--wait", "--json")
    project.reached()
    for process in frozen:
        os.kill(process.pid, signal.SIGSTOP)
    project.release()
    for role in ("planner", "worker"):
        hire(project, url, role, f"second-{role}")

    done = run.finish(0)
    for process in frozen:
        os.kill(process.pid, signal.SIGCONT)
    project.mission(name="next")
    project.cli("submit", "--nats", url, "--wait")

    assert project.git("show", "nightcrew/job:f01.txt") == "old\nagain"
    assert project.cli("status", "job", "--nats", url, "--json").json == done.json
    assert all(p.process.poll() is None and "Traceback" not in p.err for p in frozen)


def test_the_jobs_of_a_cancelled_run_hold_up_no_other_run(project, url):
    project.numbered(8)
    project.mission()
    for role in ("planner", "judge"):
        hire(project, url, role)
    cancelled = project.start("submit", "--nats", url, "--wait")
    cancelled.wait_for("the gate passes")
    cancelled.wait_for("planned 8 tasks")
    project.cli("cancel", "--nats", url)
    cancelled.finish(1)

    hire(project, url, "worker")
    project.mission(name="next")

    assert len(project.cli("submit", "--nats", url, "--wait", "--json").paths("accepted")) == 8


def test_a_gate_that_fails_on_the_base_is_refused_through_the_bus_too(project, url):
    project.numbered(1)
    project.mission(judge={"gate": "test -e needed"})
    for role in ("planner", "worker", "judge"):
        hire(project, url, role)

    assert "gate fails on the base" in project.cli("submit", "--nats", url, "--wait", code=2).err

    project.commit({"needed": ""})
    project.cli("submit", "--nats", url, "--wait")


def test_a_server_without_jetstream_is_refused_with_the_fix(project):
    with user_server(project.folder / "server") as url:
        assert "nats-server -js" in project.cli("worker", "--nats", url, code=2).err
