import pytest

from tests.loopback import call, say

STEPS = 6


def diligent(project):
    def script(seen):
        if seen.step == STEPS:
            return say("Did it.")
        task = "$NIGHTCREW_TASK_ID"
        edit = f"echo {seen.step} > f0${{NIGHTCREW_TASK_ID#t}}.txt"
        return call("bash", command=f"echo {task} >> {project.shared}/trace; {edit}")

    return script


@pytest.mark.parametrize(
    ("key", "limit"), [("tokens", 12_000), ("model_calls", 9), ("tool_calls", 9)]
)
def test_a_ceiling_holds_across_agents_and_nothing_is_paid_twice_once_it_is_raised(
    project, provider, key, limit
):
    project.numbered(4)
    worker = {"model": project.model(provider, "m", diligent(project), table={"max_output": 200})}
    project.mission(worker=worker, budget={key: limit})

    stopped = project.run(code=3)

    used = {
        "tokens": provider.tokens,
        "model_calls": len(provider.requests),
        "tool_calls": len(project.trace()),
    }
    assert limit * 0.5 < used[key] <= limit
    assert f"budget.{key}" in stopped.json["reason"]
    assert "Remaining:" in stopped.err
    project.mission(worker=worker, budget={key: limit * 100})
    done = project.run()
    assert len(provider.requests) == done.json["usage"]["model_calls"] == 4 * (STEPS + 1)
    assert len(project.trace()) == done.json["usage"]["tool_calls"] == 4 * STEPS


def test_a_task_ceiling_fails_only_the_task_that_reaches_it(project, provider):
    project.numbered(2)

    def script(seen):
        return say("Nothing to do.") if "f02.txt" in seen.prompt else diligent(project)(seen)

    worker = {"model": project.model(provider, "m", script)}
    project.mission(worker=worker, budget={"task": {"model_calls": 3}})

    done = project.run(code=1)

    assert (done.tasks["t1"]["cause"], done.states["t2"]) == ("budget", "skipped")
    assert len(provider.requests) == 3 + 1


@pytest.mark.slow
def test_the_warning_at_80_percent_and_a_pilot_say_what_finishing_would_cost(project, provider):
    project.numbered(6)
    worker = {
        "model": project.model(
            provider,
            "m",
            diligent(project),
            price=(100.0, 100.0),
            cache_minimum=10**6,
            table={"max_output": 100},
        )
    }
    project.mission(worker=worker, budget={"usd": 100, "model_calls": 6 * (STEPS + 1)})

    pilot = project.run("--pilot", 2, code=3)
    done = project.run()

    estimate = float(pilot.err.partition("Cost of the whole run: about $")[2].split()[0])
    assert estimate == pytest.approx(provider.usd, rel=0.15)
    warning = done.err.partition("80% of budget.model_calls is used")[2]
    assert "Verified:" in warning.splitlines()[1]
    assert "Finishing would cost about $" in warning.splitlines()[1]
