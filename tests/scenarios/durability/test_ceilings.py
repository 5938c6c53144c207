"""All that spends counts in the day's budget, however it was set going."""

import pytest

from tests.loopback import call, steps
from tests.loopback.roles import verdict
from tests.nightcrew.server.dashboard.visit import Site
from tests.nightcrew.server.schedule.in_memory import noon

DAY = {"cron": "0 0 1 1 *", "daily_usd": 0.30, "timezone": noon()}


def endless(project, provider):
    """About 5 cents a call."""

    def script(seen):
        return call("bash", command=f"echo {seen.step} >> f01.txt")

    return project.model(provider, "m", script, price=(40, 40), table={"max_output": 100})


def test_a_model_that_a_reload_brings_in_is_held_to_the_days_budget(project, provider):
    project.numbered(1)
    command = {"command": f"{project.hold()}; false", "attempts": 1}
    model = {"model": endless(project, provider)}
    project.mission(worker=[command], schedule=DAY)
    run = project.start("run", "--json")
    project.reached()

    project.mission(worker=[command, model], schedule=DAY)
    assert "may spend $0.30" in project.cli("reload").err
    project.release()

    assert run.finish(3).json["stopped_by"] == "budget"
    assert 0.1 < provider.usd <= 0.30
    project.run("--fresh", code=3)
    assert provider.usd <= 0.30


def test_an_agent_at_work_keeps_its_ceiling_when_a_reload_takes_its_model_away(project, provider):
    project.numbered(1)

    def script(seen):
        return call("bash", command=f"{project.hold()}; echo {seen.step} >> f01.txt")

    model = project.model(provider, "m", script, price=(40, 40), table={"max_output": 100})
    project.mission(worker={"model": model}, schedule=DAY)
    run = project.start("run", "--json")
    project.reached()

    project.mission(schedule=DAY)
    project.cli("reload")
    project.release()

    assert run.finish(3).json["stopped_by"] == "budget"
    assert provider.usd <= 0.30


@pytest.mark.slow
def test_rejudge_counts_in_the_days_budget(project, provider):
    project.commit({f"m{n}.py": "ready = None\n" for n in range(8)})
    judge = steps(verdict("accept", "Fine."))
    project.model(provider, "j", judge, price=(40, 40), table={"max_output": 100})
    worker = {"command": "sed -i s/None/True/ {paths}"}
    project.mission(planner={"glob": "*.py"}, worker=worker, schedule=DAY)
    project.run()

    for _ in range(2):
        done = project.cli("rejudge", "--model", "j", "--workers", "1", "--json", code=3)
        assert "what the schedule's budgets leave" in done.json["stopped"]
        assert 0.1 < provider.usd <= 0.30


@pytest.mark.slow
@pytest.mark.parametrize("from_the_page", [False, True])
def test_a_run_that_is_reopened_on_a_fleet_gets_only_what_the_day_has_left(
    project, provider, server, hire, from_the_page
):
    project.numbered(1)
    worker, bus = {"model": endless(project, provider)}, ("--nats", server.url)
    pool = DAY | {"pool": "team"}
    project.mission(worker=worker, schedule=pool, approval={"plan": True}, name="first")
    hire(server.url, "planner worker judge")
    project.cli("submit", *bus, "--wait", code=3)
    project.cli("cancel", *bus)
    project.cli("submit", *bus, "--wait", code=1)
    project.mission(worker=worker, schedule=pool, name="second")
    project.cli("submit", *bus, "--wait", code=3)
    spent = provider.usd
    assert spent > 0.1

    if from_the_page:
        site = Site.serve(project, *bus)
        (key,) = (run["key"] for run in site.ask("/api/runs").json["runs"] if "first" in run["key"])
        assert site.ask(f"/api/runs/{key}/steer", {"action": "retry"}).status == 200
    else:
        project.cli("retry", *bus, "--run", "first")
    project.wait_for_status(lambda s: s["stopped_by"] == "person", "first", *bus)
    assert "the budget, to what the schedule has left" in project.cli("logs", "first", *bus).out
    project.cli("approve", *bus, "--run", "first")

    project.wait_for_status(lambda s: s["stopped_by"] == "budget", "first", *bus)
    assert provider.usd == pytest.approx(spent)
