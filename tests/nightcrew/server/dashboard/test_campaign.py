"""A mission over many repositories, through the dashboard's JSON."""

import asyncio

from common.bus.connection import connect
from nightcrew.runs.campaign_record import CampaignRecord
from nightcrew.server.dashboard.pull_requests import shown
from tests.loopback.forge import PROJECT, Forge
from tests.nightcrew.server.dashboard.visit import Site
from tests.project import wait_until
from tests.scenarios.campaigns.conftest import Repositories
from tests.server import user_server


def statuses(page):
    return [row["status"] for row in page["table"]["rows"]]


def address_of(page, index):
    return f"/api/runs/{page['table']['rows'][index]['key']}"


def steer(site, run, action, **more):
    return site.ask(f"{run}/steer", {"action": action, **more})


def go_on(site, run):
    rest = site.until(run, lambda page: page["standstill"] and page["standstill"]["stamp"])
    return steer(site, run, "continue", stamp=rest["standstill"]["stamp"]).json["said"]


async def holds_in(url, campaign):
    async with connect(url, patience=5) as bus:
        await (record := CampaignRecord(bus, campaign)).catch_up()
        return record.held


def test_the_page_has_the_table_of_status_and_asks_the_forge_only_on_request(project):
    repos = Repositories(project)
    a, no_remote = repos.add(*"ab")
    with Forge(repos["a"]) as forge:
        project.env |= repos["a"].env
        repo = {"each": [a, no_remote], "override": {a: {"project": PROJECT}}}
        project.mission(repo=repo, pull_request=forge.table(project=None), budget={"usd": 5})
        project.run(code=1)
        site, asked = Site.serve(project), len(forge.requests)
        run = site.only_run()

        page = site.until(run, lambda page: page["table"])
        (card,) = site.ask("/api/runs").json["runs"]
        assert card["statuses"] == {"succeeded": 1, "refused": 1}
        done, refused = page["table"]["rows"]
        printed = [line.split() for line in project.cli("status").out.splitlines()]
        assert " ".join(done["cells"]).split() in printed
        assert (refused["key"], "origin" in refused["remarks"][0]) == (None, True)
        one = site.until(address_of(page, 0), lambda page: page["head"])
        assert (one["head"]["repository"], one["campaign"]) == (a, card["key"])
        assert one["spend"]["budgets"][0] == page["budgets"][0] | {"shared": True}
        assert "one repository" in steer(site, run, "drop", task="t1").json["error"]
        assert len(forge.requests) == asked

        forge.pulls[0].checks, forge.pulls[0].conflicts = ["failure"], True
        site.ask(f"{run}/forge", {})
        page = site.until(run, lambda page: page["forge"]["at"])
        assert page["table"]["rows"][0]["cells"][-3:] == ["open", "failing", "yes"]
        (pull,) = site.ask(f"{address_of(page, 0)}/forge", {}).json["pull_requests"]
        assert (pull["ci"], pull["href"]) == ("failing", pull["url"])
        assert shown(pull | {"url": "javascript:alert(1)"})["href"] is None


def test_one_repository_is_paused_and_continued_while_another_goes_and_then_dropped(project):
    repos = Repositories(project)
    each = [*repos.add("a", files={"a1.txt": "old\n", "a2.txt": "old\n"}), *repos.add("b")]
    holds = f"case {{paths}} in a*) {project.hold('a')};; *) {project.hold('b')};; esac"
    worker = {"command": f"{holds}; sed -i s/old/new/ {{paths}}"}
    project.mission(repo={"each": each}, worker=worker, approval={"plan": True})
    project.run("--workers", 2, code=3)
    site = Site.serve(project)
    run = site.only_run()
    page = site.until(run, lambda page: page["head"]["waiting"] == 2)
    a = address_of(page, 0)
    assert page["can"] == {"pause": False, "cancel": True, "retry": False, "forge": False}
    project.cli("approve", "plan", "--repo", "b")
    assert steer(site, run, "continue", stamp="old").status == 409

    assert "goes on" in go_on(site, a)
    project.reached("b")
    wait = site.until(a, lambda page: page["needs"]["waits"])["needs"]["waits"][0]
    steer(site, a, "approve", stamps={"plan": wait["stamp"]})
    project.reached("a")
    assert "Pausing" in steer(site, a, "pause").json["said"]
    project.release("a")
    site.until(run, lambda page: statuses(page) == ["stopped", "running"])
    assert "Resumed" in go_on(site, a)
    site.until(run, lambda page: statuses(page) == ["succeeded", "running"])
    project.release("b")
    site.until(run, lambda page: statuses(page) == ["succeeded"] * 2)
    wait_until(lambda: project.processes() == [site.process.pid], "the campaign to end")
    assert repos["a"].on_branch("a2.txt") == "new"

    assert "Dropping t2" in steer(site, a, "drop", task="t2").json["said"]
    go_on(site, run)
    site.until(run, lambda page: statuses(page) == ["incomplete", "succeeded"])


def test_a_fleet_s_campaign_is_one_card_and_is_steered_as_a_whole(project, hire):
    project.mission(repo={"each": Repositories(project).add(*"ab")}, approval={"plan": True})
    with user_server(project.folder / "server", "-js", "-sd", ".") as url:
        project.cli("submit", "--nats", url)
        site = Site.serve(project, "--nats", url)
        run = site.only_run()
        assert steer(site, run, "pause").json["said"].count("Pausing") == 2
        hire(url, "planner worker")
        site.until(run, lambda page: page["head"]["stage"] == "paused")
        assert go_on(site, run).count("Resumed") == 2
        assert not asyncio.run(holds_in(url, run.rpartition("/")[2])), "nobody pauses them again"
        page = site.until(run, lambda page: "paused" not in page["head"]["stage"])
        assert len(site.ask("/api/runs").json["runs"]) == 1

        steer(site, address_of(page, 0), "cancel")
        site.until(run, lambda page: statuses(page)[0] == "cancelled")
        assert site.ask(run).json["can"]["cancel"]
        steer(site, run, "cancel")
        site.until(run, lambda page: statuses(page) == ["cancelled"] * 2)
        assert steer(site, run, "retry", refused=[]).json["said"].count("eopened") == 2
