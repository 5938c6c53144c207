"""A provider that pushes back, fails or refuses the key. None of it costs a task an attempt."""

import threading
import time

import pytest

from tests.loopback import Fault, call, refuse, say, steps
from tests.loopback.roles import DONE, about, bash, by_task, entry, renew, task_of, verdict


def test_a_rate_limit_is_waited_out_while_concurrency_backs_off_and_recovers(project, provider):
    crowd, pause = 6, 1.0
    burst, lock = threading.Barrier(crowd, timeout=60), threading.Lock()
    together_again = threading.Barrier(crowd, timeout=60)
    arrivals, limited = [], []

    def script(seen):
        with lock:
            arrivals.append(time.monotonic())
            number = len(arrivals)
        if number <= crowd:
            burst.wait()
        # The first call after the pause is refused too, with the others in line behind it.
        if number <= crowd + 1:
            limited.append(time.monotonic())
            return Fault(429, retry_after=pause)
        if seen.step < 2:
            return renew(seen) if seen.step == 0 else bash("true")
        together_again.wait()
        return DONE

    project.numbered(crowd)
    project.mission(worker={"model": project.model(provider, "m", script, "anthropic")})

    done = project.run("--workers", crowd)

    assert arrivals[crowd] >= limited[0] + pause
    assert arrivals[crowd + 1] >= limited[crowd] + pause
    assert {task["attempts"] for task in done.json["tasks"]} == {1}
    assert done.json["usage"]["model_calls"] == 3 * crowd
    assert not provider.refusals


def test_a_fallback_continues_the_conversation_on_another_wire(project, provider):
    project.numbered(1)
    main = steps(bash("echo ne > f01.txt"), Fault(503, retry_after=60))
    spare = steps(DONE, bash("sed -i s/e/ew/ f01.txt"), DONE)
    project.mission(
        worker={
            "model": project.model(provider, "main", main, "responses", reasoning=True),
            "fallback": project.model(provider, "spare", spare),
        }
    )

    done = project.run()

    assert [seen.model for seen in provider.requests] == ["main", "main", "spare", "spare"]
    assert (project.on_branch("f01.txt"), done.tasks["t1"]["attempts"]) == ("new", 1)
    assert not provider.refusals


@pytest.mark.slow
def test_a_bad_key_and_a_lasting_outage_each_stop_the_run_until_it_is_resumed(project, provider):
    project.numbered(1)
    down = steps(bash("echo new > f01.txt"), Fault(503, retry_after=0, message="Overloaded"))
    project.mission(worker={"model": project.model(provider, "m", down)}, budget={"outage": "0.5s"})

    refused = project.run(code=3, env={"TEST_KEY": "not-the-key"})

    assert "TEST_KEY" in refused.json["reason"]
    assert "not-the-key" not in refused.err + refused.out
    assert [refusal.status for refusal in provider.refusals] == [401]

    tripped = project.run(code=3).json

    assert tripped["stopped_by"] == "breaker"
    assert "Overloaded" in tripped["reason"]

    provider.add("m", renew)
    done = project.run()

    assert (done.tasks["t1"]["attempts"], done.json["usage"]["model_calls"]) == (1, 2)
    assert len(provider.refusals) == 1


def test_a_judges_refusal_costs_one_task_and_the_worker_nothing(project, provider):
    def judge(seen):
        declined = {"t1": refuse("Looks risky."), "t2": Fault(400, code="cyber_policy")}
        return declined.get(task_of(seen), verdict("accept"))

    project.numbered(3)
    worker = {"model": project.model(provider, "worker", renew)}
    keys = {"gate": "true", "model": project.model(provider, "judge", judge, "responses")}
    project.mission(worker=worker, judge=keys)

    tasks = project.run(code=1).tasks

    assert [task["cause"] for task in tasks.values()] == ["no_verdict", "no_verdict", None]
    assert "Looks risky" in tasks["t1"]["reason"]
    assert "cyber_policy" in tasks["t2"]["reason"]

    spare = project.model(provider, "spare", steps(verdict("accept")))
    project.mission(worker=worker, judge=keys | {"fallback": spare})
    project.start("retry", "--cause", "no_verdict").finish(0)
    done = project.run()

    assert {task["attempts"] for task in done.tasks.values()} == {1}
    assert len(project.landed()) == 3
    assert sum(seen.model == "worker" for seen in provider.requests) == 3 * 2
    assert not provider.refusals


def test_an_empty_reply_is_never_taken_for_nothing_to_do(project, provider):
    empty = say("")
    scripts = {
        "mute": steps(empty),
        "late": steps(bash("echo half > late.txt"), empty, bash("echo new > late.txt"), DONE),
        "quiet": steps(bash("echo new > quiet.txt"), empty),
        "curt": steps(call("finish")),
    }
    project.commit({f"{name}.txt": "old" for name in scripts})
    model = project.model(provider, "m", by_task(scripts), "anthropic", reasoning=True)
    project.mission(
        planner=project.task_file(*map(entry, scripts)), worker={"model": model, "attempts": 1}
    )

    done = project.run(code=1)

    assert "its reply was empty" in done.tasks["mute"]["reason"]
    assert len(about(provider.requests, "mute")) == 2
    assert project.on_branch("late.txt") == project.on_branch("quiet.txt") == "new"
    assert "curt  The worker gave no reason" in done.err
    assert not provider.refusals


def test_a_reply_that_ends_in_an_error_is_never_taken_for_nothing_to_do(project, provider):
    odd = iter([say("").ended_by("error"), say("").ended_by("novel")])

    def worker(seen):
        return next(odd, None) or (DONE if seen.results else bash("echo new > f01.txt"))

    project.numbered(1)
    project.mission(worker={"model": project.model(provider, "m", worker)})

    done = project.run()

    assert (project.on_branch("f01.txt"), done.tasks["t1"]["attempts"]) == ("new", 1)
    assert done.json["usage"]["usd"] == pytest.approx(provider.usd)
