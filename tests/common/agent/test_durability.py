"""Agents whose process is killed, stopped or out of money go on from their last step."""

import threading
from collections import Counter

import pytest

from tests.loopback import steps
from tests.loopback.roles import DONE, bash, entry, plan, scope_of, task_of, verdict
from tests.project import wait_until
from tests.server import user_server


def counting(sixth):
    """Ten steps that each add their number to the file. `sixth` runs after that of step 6."""
    commands = (f"echo {n} >> f01.txt; {sixth if n == 6 else ''}" for n in range(1, 11))
    return steps(*map(bash, commands), DONE)


COUNTED = ["old", *map(str, range(1, 11))]


def test_each_role_killed_in_a_command_resumes_without_repeating_a_call(project, provider):
    def interrupted(role, answer):
        return steps(bash("ls"), bash(project.hold(role)), answer)

    project.numbered(1)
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
