"""Agents whose process is killed, stopped or out of money go on from their last step."""

import base64
import threading
from collections import Counter

import pytest

from tests.loopback import Fault, call, calls, steps
from tests.loopback.roles import DONE, bash, entry, plan, scope_of, task_of, verdict
from tests.pictures import png
from tests.project import wait_until
from tests.server import user_server


def counting(sixth):
    """Ten steps that each add their number to the file. `sixth` runs after that of step 6."""
    commands = (f"echo {n} >> f01.txt; {sixth if n == 6 else ''}" for n in range(1, 11))
    return steps(*map(bash, commands), DONE)


COUNTED = ["old", *map(str, range(1, 11))]


@pytest.mark.slow
def test_each_role_killed_in_a_command_resumes_without_repeating_a_call(project, provider):
    def interrupted(role, answer):
        look = calls(bash('cp logo.png "$TMPDIR"'), call("view_image", path="/tmp/logo.png"))
        return steps(look, bash(project.hold(role)), answer)

    project.numbered(1)
    (project.root / "logo.png").write_bytes(logo := png(640, 480))
    project.commit({})
    planner = interrupted("planner", plan(entry("f01")))
    worker = counting(f"touch litter; {project.hold('worker')}; rm litter")
    judge = interrupted("judge", verdict("accept"))
    project.mission(
        planner={"model": project.model(provider, "planner", planner)},
        worker={"model": project.model(provider, "worker", worker, reasoning=True)},
        judge={"gate": "true", "model": project.model(provider, "judge", judge)},
    )
    run = project.start("run", "--json")

    for killed, role in enumerate(("planner", "worker", "judge"), 1):
        project.reached(role)
        run.kill(role)
        run.wait_for("Starting another", killed)
        project.release(role)
    done = run.finish(0)

    assert project.on_branch("f01.txt").split() == COUNTED
    assert done.tasks["f01"]["attempts"] == 1
    asked = Counter((seen.model, task_of(seen), seen.step) for seen in provider.requests)
    assert set(asked.values()) == {1}
    assert done.json["usage"]["usd"] == pytest.approx(provider.usd)
    assert not provider.refusals
    # The temp folder is gone by then, so the image has come from the transcript.
    resumed = [seen for seen in provider.requests if seen.model != "worker" and seen.step == 2]
    assert {seen.model for seen in resumed if seen.images == [logo]} == {"planner", "judge"}
    assert all("view_image" in seen.tools for seen in provider.requests)
    shown = project.start("show", "f01").finish(0).out
    assert "640 by 480 pixels" in shown
    assert base64.b64encode(logo).decode()[:40] not in shown


@pytest.mark.slow
def test_workers_on_other_hosts_take_over_after_sigterm_and_after_a_kill(project, provider):
    def hire(role, home):
        env = {"NIGHTCREW_HOME": str(project.folder / home)}
        return project.start(role, "--nats", url, cwd=project.folder, env=env)

    def asked(step):
        return sum(seen.step == step for seen in provider.requests)

    terminated, killed = threading.Event(), threading.Event()

    def worker(seen):
        if event := {2: terminated, 5: killed}.get(seen.step):
            assert event.wait(60)
        return counting("")(seen)

    project.numbered(1)
    project.mission(worker={"model": project.model(provider, "m", worker)})
    with user_server(project.folder / "server", "-js", "-sd", ".") as url:
        crew = [hire(role, role) for role in ("planner", "judge")]
        first = hire("worker", "first")
        run = project.start("submit", "--nats", url, "--wait", "--json")

        wait_until(lambda: asked(2), "step 3")
        first.process.terminate()
        second = hire("worker", "second")
        second.wait_for("serves")
        assert first.process.poll() is None
        terminated.set()
        first.finish(0)

        wait_until(lambda: asked(5), "step 6")
        second.kill("run")
        killed.set()
        crew.append(hire("worker", "third"))
        done = run.finish(0)
        for process in crew:
            process.kill("run")

    assert project.on_branch("f01.txt").split() == COUNTED
    assert [asked(step) for step in range(11)] == [1, 1, 1, 1, 1, 2, 1, 1, 1, 1, 1]
    assert done.json["usage"]["lost_calls"] == 1
    assert done.json["usage"]["usd"] >= provider.usd
    assert not provider.refusals


@pytest.mark.slow
def test_32_agents_that_never_stop_stay_under_a_dollar_and_go_on_with_more(project, provider):
    def endless(seen):
        return bash(f"echo {seen.step} >> {scope_of(seen)[0]}").costing(seen.max_output)

    def finishing(seen):
        return DONE if seen.step else endless(seen)

    project.numbered(32)
    model = project.model(provider, "m", endless, price=(3, 15), table={"max_output": 500})
    project.mission(worker={"model": model}, budget={"usd": 1})

    stopped = project.run("--workers", 32, code=3).json

    assert 0.9 < provider.usd <= 1
    assert stopped["usage"]["usd"] == pytest.approx(provider.usd)
    assert "budget.usd" in stopped["reason"]

    provider.add("m", finishing, price=(3, 15))
    project.mission(worker={"model": model}, budget={"usd": 3})
    done = project.run("--workers", 32)

    asked = Counter((task_of(seen), seen.step) for seen in provider.requests)
    assert set(asked.values()) == {1}
    for task in done.json["tasks"]:
        commands = sum(name == task["id"] for name, _ in asked) - 1
        assert project.on_branch(task["paths"][0]).split() == ["old", *map(str, range(commands))]
    assert not provider.refusals


@pytest.mark.slow
def test_32_agents_killed_in_mid_stream_lose_no_reply_and_stay_under_the_ceiling(project, provider):
    """No cap is set, so each is fitted to what is left, and the model uses all of it."""
    killed = threading.Event()

    def worker(seen):
        answer = bash(f"echo {seen.step} >> {scope_of(seen)[0]}")
        if seen.step == 1 and not killed.is_set():
            return answer.interrupted(Fault(hang=True))
        return answer.costing(seen.max_output if seen.step else 0)

    project.numbered(32)
    served = {"reasoning": True, "price": (0.1, 1)}
    model = project.model(provider, "claude-opus-5", worker, "anthropic", **served)
    project.mission(worker={"model": model}, budget={"usd": 1.2})
    run = project.start("run", "--json", "--workers", 32)

    provider.wait_for(lambda requests: sum(seen.half_sent for seen in requests) >= 16)
    run.kill("worker")
    killed.set()
    stopped = run.finish(3).json

    assert provider.usd <= stopped["usage"]["usd"] + 1e-9 <= 1.2 + 2e-9
    assert stopped["usage"]["lost_calls"] >= 16
    caps = {seen.max_output for seen in provider.requests}
    assert 8192 <= min(caps) < max(caps) == 32_000
    # Only a call that was out at the kill is made again, and never one whose reply was stored.
    asked = Counter((task_of(seen), seen.step) for seen in provider.requests)
    assert 0 < asked.total() - len(asked) <= stopped["usage"]["lost_calls"]
    assert all(asked[task_of(seen), 0] == 1 for seen in provider.requests if seen.half_sent)
    assert not provider.refusals
