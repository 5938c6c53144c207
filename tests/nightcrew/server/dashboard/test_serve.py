import asyncio
import os
import re
import signal
import socket
import sys
import time
from pathlib import Path

import pytest

from common.domain.protocol import events as e
from nightcrew.server.dashboard import assets
from tests.nightcrew.server.dashboard import made_up
from tests.nightcrew.server.dashboard.visit import Site
from tests.nightcrew.server.schedule.serving import serve
from tests.server import user_server

TOKEN = "0123456789abcdef" * 2


def test_only_the_token_from_the_right_host_and_origin_gets_in(project):
    site = Site.serve(project, "--allow-host", "crew.test", token=TOKEN)
    assert TOKEN not in site.process.err

    for path in ("/", "/api/runs", "/api/runs?token=wrong", "/api/runs?token=%C3%A9", "/other"):
        assert site.ask(path, bearer=False).status == 401
    assert site.ask("/static/main.js", bearer=False).status == 200
    assert site.ask("/static/..%2fguard.py").status == 404
    assert site.ask("/api/runs", Host="crew.test").json == {"bus": None, "runs": []}
    for host in ("other.test", "other.test@localhost", "localhost.other.test", "["):
        assert site.ask("/api/runs", Host=host).status == 403
    for origin in ("null", "http://other.test", f"http://127.0.0.1:{site.port + 1}"):
        assert site.ask("/api/runs/x/steer", {"action": "cancel"}, Origin=origin).status == 403

    entered = site.ask(f"/%2fother.test?token={TOKEN}&task=a", bearer=False)
    assert entered.headers["location"] == "/other.test?task=a"
    cookie = entered.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert TOKEN not in cookie
    browser = {"bearer": False, "Cookie": cookie.partition(";")[0]}
    policy = site.ask("/", **browser).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert site.ask("/api/runs/x/steer", {"action": "cancel"}, **browser).status == 403
    assert "There is no run x" in site.ask("/api/runs/x", **browser).json["error"]

    site.process.process.terminate()
    site.process.finish(0)


def test_bad_input_gets_one_line(project):
    with socket.create_server(("127.0.0.1", 0)) as taken, socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        port, bus = taken.getsockname()[1], f"nats://127.0.0.1:{silent.getsockname()[1]}"
        for options, token, words in (
            (["--port", port], "", f"Port {port} on 127.0.0.1 is in use"),
            (["--port", 0, "--nats", bus], "", "Cannot reach the bus"),
            (["--port", port, "--host", "0.0.0.0"], "", "Set NIGHTCREW_DASHBOARD_TOKEN"),
            (["--port", port, "--host", "0.0.0.0"], TOKEN, "--allow-host"),
            (["--port", port], "short", "at least 32"),
        ):
            done = project.cli("serve", *options, env={"NIGHTCREW_DASHBOARD_TOKEN": token}, code=2)
            assert words in done.err
            assert done.err.count("\n") == 1


@pytest.mark.slow
def test_a_stopped_run_is_steered_and_an_old_page_approves_nothing_newer(project):
    project.numbered(1)
    project.mission(approval={"paths": ["*"]})
    assert "Waiting for Continue" not in project.run("--dashboard", code=3).err
    assert not project.processes()
    site = Site.serve(project)
    run = site.only_run()

    def steer(action, **more):
        return site.ask(f"{run}/steer", {"action": action, **more})

    old = site.until(run, lambda r: r["needs"]["waits"])["needs"]["waits"][0]["stamp"]
    assert "+new" in str(site.ask(f"{run}/show?task=f01.txt").json["chapters"])
    assert not site.process.children(), "it keeps no server on the store"
    assert site.ask(run, **{"If-None-Match": site.ask(run).headers["etag"]}).status == 304
    assert "has no task t9" in site.ask(f"{run}/show?task=t9").json["error"]
    assert [steer("launch").status, steer("approve", stamps={}).status] == [400, 400]
    assert steer("approve", stamps={"t1": old}, deny=True).json == {
        "said": "Refused t1. Continue acts on it."
    }
    site.until(run, lambda r: not r["needs"]["waits"])
    project.run(code=1)
    site.until(run, lambda r: r["needs"]["failures"])
    assert "Reopened 1 task" in steer("retry", cause="denied").json["said"]
    project.run(code=3)
    new = site.until(run, lambda r: r["needs"]["waits"])["needs"]["waits"][0]["stamp"]

    assert "has been settled" in steer("approve", stamps={"t1": old}).json["error"]
    assert "Approved t1" in steer("approve", stamps={"t1": new}).json["said"]

    # A fresh run has the same address, and another log.
    project.mission(goal="Anew.", worker={"command": project.hold()})
    fresh = project.start("run", "--fresh")
    site.until(run, lambda r: (r["head"]["goal"], r["head"]["status"]) == ("Anew.", "running"))
    assert "Pausing" in steer("pause").json["said"]
    assert "Cancelled" in steer("cancel").json["said"]
    fresh.finish(1)
    site.until(run, lambda r: r["head"]["status"] == "cancelled")


def test_a_large_run_on_a_bus_is_sent_in_small_pieces(project, tmp_path):
    with user_server(tmp_path / "server", "-js", "-sd", ".") as url:
        asyncio.run(made_up.publish(url, made_up.entries(600)[:3500]))
        site = Site.serve(project, "--nats", url)
        run = site.only_run()

        seen = site.until(run, bool)

        assert len(site.ask(run).body) < 40_000
        work = next(queue for queue in seen["timeline"]["queues"] if queue["queue"] == "work")
        assert (work["slots"], len(work["lanes"])) == (made_up.SLOTS, 8)
        judging = next(queue for queue in seen["timeline"]["queues"] if queue["queue"] == "judge")
        assert len(judging["lanes"][0]) < 100
        assert [len(group["tasks"]) for group in seen["needs"]["failures"]] == [3]
        last = site.ask(f"{run}/tasks?page=999").json
        assert (last["page"], last["found"], last["rows"][-1]["id"]) == (24, 600, "t599")
        failed = site.ask(f"{run}/tasks?state=failed&find=cause:check").json
        assert failed["found"] == seen["head"]["counts"]["failed"]

        # No planner is there to take the report up.
        site.ask(f"{run}/steer", {"action": "cancel"})
        site.until(run, lambda r: r["head"]["status"] == "cancelled")


def test_continue_goes_on_only_with_what_a_person_started(project):
    project.numbered(2)
    tasks = [{"id": f"t{n}", "title": "Do", "paths": [f"f0{n}.txt"]} for n in (1, 2)]
    (tools := project.shared / "bin").mkdir()
    (tools / "renew").write_text('#!/bin/sh\nsed -i s/old/new/ "$@"\n')
    (tools / "renew").chmod(0o755)
    project.mission(planner=project.task_file(*tasks), worker={"command": "renew {paths}"})
    file = (project.root / "nightcrew.toml").rename(project.root / "my job.toml")
    path = {"PATH": f"{tools}:{project.env['PATH']}"}
    project.run(
        "repo/my job.toml", "--pilot", 1, "--workers", 2, cwd=project.folder, env=path, code=3
    )
    site = Site.serve(project)
    run = site.only_run()
    rest = site.until(run, bool)["standstill"]
    command = f"`nightcrew run 'repo/my job.toml' --workers 2` in `{project.folder}`"
    assert (rest["after_pilot"], command in rest["text"]) == (True, True)
    order = {"action": "continue", "stamp": rest["stamp"]}

    assert site.ask(f"{run}/steer", order, bearer=False).status == 401
    assert site.ask(f"{run}/steer", order, Origin="http://other.test").status == 403
    assert "has gone on since" in site.ask(f"{run}/steer", order | {"stamp": "old"}).json["error"]
    for edited, old in ((file, "renew"), (project.folder / "tasks.json", "Do")):
        text = edited.read_text()
        edited.write_text(text.replace(old, "other"))
        error = site.ask(f"{run}/steer", order).json["error"]
        assert "has been edited since" in error
        assert command in error
        edited.write_text(text)

    # The result's branch is checked out, so that it cannot be moved.
    project.git("switch", "--quiet", project.branch)
    assert site.ask(f"{run}/steer", order).json == {"said": "job goes on."}
    assert "error" not in site.ask(f"{run}/steer", order).json
    seen = site.until(run, lambda r: r["standstill"] and r["standstill"]["stamp"])
    assert (seen["head"]["status"], seen["head"]["counts"]) == ("succeeded", {"accepted": 2})
    assert "is checked out" in seen["standstill"]["trouble"]

    project.git("switch", "--quiet", "main")
    site.ask(f"{run}/steer", order | {"stamp": seen["standstill"]["stamp"]})
    site.until(run, lambda r: not r["standstill"])
    assert sorted(project.landed()) == ["t1", "t2"]


def test_a_continued_window_takes_in_no_edit_that_comes_before_its_turn(project):
    project.numbered(1)
    project.mission(approval={"paths": ["*"]}, schedule={"once": True})
    first, site = serve(project, "nightcrew.toml"), Site.serve(project)
    first.wait_for("once: stopped")
    first.kill("run")
    run = site.only_run()
    order = {"action": "continue", "stamp": site.until(run, bool)["standstill"]["stamp"]}
    assert "that was given the mission file" in site.ask(f"{run}/steer", order).json["said"]

    project.mission(goal="Edited.", schedule={"once": True})
    serve(project, "nightcrew.toml").wait_for("once: could_not_run")

    seen = site.ask(run).json
    assert "has been edited since" in seen["standstill"]["trouble"]
    assert seen["head"]["goal"] == "Say new instead of old."


def test_an_order_that_comes_while_the_crew_leaves_is_acted_on(project):
    project.numbered(1)
    project.mission(worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"})
    run, site = project.start("run", "--json"), Site.serve(project)
    project.reached()
    steer = f"{site.only_run()}/steer"
    # The command is frozen, so that both orders are in the log before it reads the first.
    run.process.send_signal(signal.SIGSTOP)
    assert "Cancelled" in site.ask(steer, {"action": "cancel"}).json["said"]
    assert "Reopened" in site.ask(steer, {"action": "retry"}).json["said"]
    run.process.send_signal(signal.SIGCONT)
    project.release()
    assert run.finish(0).states == {"t1": "accepted"}


def test_a_paused_run_on_a_bus_is_continued_from_its_log(project, tmp_path):
    stop = e.LogEntry(e.FORMAT, time.time(), (e.RunStopped(e.Halt("pause", "paused")),), seen=1)
    with user_server(tmp_path / "server", "-js", "-sd", ".") as url:
        asyncio.run(made_up.publish(url, [*made_up.entries(1)[:2], stop]))
        site = Site.serve(project, "--nats", url)
        run = site.only_run()
        rest = site.until(run, bool)["standstill"]
        assert f"`nightcrew submit --wait --nats {url}`" in rest["text"]
        site.ask(f"{run}/steer", {"action": "continue", "stamp": rest["stamp"]})
        assert site.until(run, lambda r: r["head"]["status"] == "running")["standstill"] is None


@pytest.mark.skipif(sys.platform != "linux", reason="finds the child in /proc")
def test_a_run_outlives_its_dashboard_and_then_waits_for_nobody(project):
    project.numbered(1)
    renew = f"{project.hold()}; sed -i s/old/new/ {{paths}}"
    project.mission(worker={"command": renew}, approval={"paths": ["*"]})
    run = project.start("run", "--dashboard")
    assert Site(run).ask("/", bearer=False, Accept="text/html").status == 401
    children = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
    (pid,) = (
        pid for pid in children if b"serve\0--fds" in Path(f"/proc/{pid}/cmdline").read_bytes()
    )
    os.kill(int(pid), signal.SIGKILL)
    run.wait_for("The run goes on")
    project.release()
    run.finish(3)


def test_the_pages_load_nothing_from_elsewhere_and_parse_no_markup():
    for path in Path(assets.__file__).with_name("static").iterdir():
        text = path.read_text().replace("http://www.w3.org/2000/svg", "")
        assert not re.search(r"https?://|innerHTML|outerHTML|insertAdjacentHTML|eval\(", text), path
