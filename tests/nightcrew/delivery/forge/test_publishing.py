import asyncio
import dataclasses
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from common.base.errors import NightcrewError
from nightcrew.delivery.forge import publishing
from nightcrew.delivery.forge.api import Api
from nightcrew.delivery.forge.body import body, withdrawn
from nightcrew.delivery.forge.earlier_proposals import EarlierProposals
from nightcrew.delivery.forge.forges import forge_at
from nightcrew.delivery.forge.target import ForgeTarget
from nightcrew.host.schedule_store import store_of
from tests.loopback.inbox import Hooks
from tests.nightcrew.delivery.forge.delivering import Claims, both, deliver


@both
async def test_followers_that_conclude_together_open_one(forge, proposal):
    forge.sees_duplicates, claims = False, Claims()
    opened = await asyncio.gather(*(deliver(forge, proposal, claims) for _ in range(3)))
    assert [pull.number for pull in opened] == [1, 1, 1]
    assert len(forge.sent("POST")) == 1


@both
async def test_a_duplicate_that_the_forge_refuses_is_taken_up(forge, proposal):
    opened = await asyncio.gather(deliver(forge, proposal), deliver(forge, proposal))
    assert [pull.number for pull in opened] == [1, 1]


async def test_the_claim_of_a_follower_that_died_runs_out(forge, proposal, monkeypatch):
    monkeypatch.setattr(publishing, "CLAIM_SECONDS", 0)
    assert (await deliver(forge, proposal, Claims([b"claimed"]))).number == 1


@both
async def test_every_repeat_follows_a_look(forge, proposal):
    forge.faults["POST"] = ["lost", (502, {}), "drop"]
    forge.sees_duplicates = False
    await deliver(forge, proposal)
    order = [request.method for request in forge.requests if forge.dialect.noun in request.path]
    assert (order, len(forge.pulls)) == (["GET", "POST"] * 3 + ["GET"], 1)


@pytest.mark.parametrize(
    ("forge", "limit"),
    [("github", "primary"), ("github", "secondary"), ("gitlab", "primary")],
    indirect=["forge"],
)
async def test_a_rate_limit_is_waited_out_unless_it_is_long(forge, proposal, limit):
    forge.faults["POST"] = [limit]
    await deliver(forge, proposal)
    forge.faults["GET"], forge.limit_seconds = [limit], 3000
    with pytest.raises(NightcrewError, match=r"Wait for (49|50)m"):
        await deliver(forge, proposal)
    assert len(forge.pulls) == 1


@both
async def test_closed_work_is_found_on_any_page_and_other_work_gets_its_own(forge, proposal):
    closed = forge.add("work", body=body(proposal, 10_000), state="closed")
    for _ in range(4):
        forge.add("work", state="merged")
    forge.add("work", fork=True)
    forge.page_size = 2
    assert (await deliver(forge, proposal)).state == "closed"

    closed.body = closed.body.replace("work=digest", "work=other")
    assert (await deliver(forge, proposal)).number == 7


@both
async def test_a_withdrawn_one_comes_back_if_it_is_open_and_bars_nothing_if_closed(forge, proposal):
    proposal = dataclasses.replace(proposal, head=forge.head("work"))
    report = body(proposal, 10_000, "Mine.")
    pull = forge.add("work", body=withdrawn(report))
    await deliver(forge, proposal)
    assert (forge.pulls, pull.body) == ([pull], report)

    pull.body, pull.state = withdrawn(report), "closed"
    assert (await deliver(forge, proposal)).number == 2


@both
async def test_a_later_window_heeds_what_people_did_with_the_same_change(
    project, forge, proposal, monkeypatch
):
    monkeypatch.setenv("NIGHTCREW_HOME", str(project.home))
    await EarlierProposals(store_of(None), "main", proposal).note()
    pull = forge.add("work", body=body(proposal, 10_000))

    async def barred(state, onto="main", base=proposal.report.base, work=proposal.work):
        pull.state, report = state, replace(proposal.report, base=base)
        later = dataclasses.replace(
            proposal, branch="later", head="d" * 40, work=work, report=report
        )
        target = ForgeTarget(*forge.table().values(), "DUMMY_TOKEN")
        async with aclosing(Api(target)) as api:
            found = await EarlierProposals(store_of(None), onto, later).binding(
                forge_at(target, api)
            )
        return found and found.state

    assert [await barred(state) for state in ("open", "closed", "merged")] == [
        "open",
        "closed",
        "merged",
    ]
    assert await barred("closed", base="newer") == "closed"
    assert await barred("merged", base="newer") is None
    assert await barred("closed", work="other") is None
    assert await barred("closed", onto="release") is None
    pull.body = withdrawn(pull.body)
    assert await barred("closed") is None


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
async def test_gitlab_is_given_time_to_see_a_pushed_branch(forge, proposal, capsys):
    forge.lag, forge.sees_duplicates, claims = 3 * publishing.TRIES, False, Claims()
    opened = await asyncio.gather(*(deliver(forge, proposal, claims) for _ in range(2)))
    assert ([pull.number for pull in opened], len(forge.pulls), forge.lag) == ([1, 1], 1, 0)
    assert "does not see work in acme/shop yet. Waiting for up to 1m30s." in capsys.readouterr().err


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
async def test_a_branch_that_gitlab_never_sees_points_to_the_project(forge, proposal, monkeypatch):
    forge.lag = 1000
    forge.git("branch", "-m", "main", "trunk")
    with pytest.raises(NightcrewError, match="no branch main"):
        await deliver(forge, proposal)
    assert len(forge.sent("POST")) == 1, "waiting would not bring the target"

    forge.git("branch", "-m", "trunk", "main")
    monkeypatch.setattr(publishing, "BRANCH_SECONDS", 0.1)
    with pytest.raises(NightcrewError, match=r"not see work in acme/shop.*pull_request\.project"):
        await deliver(forge, proposal)


async def test_no_redirect_or_paging_link_takes_the_token_elsewhere(forge, proposal):
    forge.faults["GET"] = [(301, {"Location": "/api/v3/repos/acme/shop"})]
    forge.add("work", state="closed")
    await deliver(forge, proposal)
    with Hooks() as other:
        forge.page_size, forge.links_to = 1, other.url("")
        with pytest.raises(NightcrewError, match="does not get the token"):
            await deliver(forge, proposal)
        forge.page_size, forge.pulls[1].state = 100, "closed"
        forge.pulls[1].body = ""
        forge.faults["POST"] = [(307, {"Location": other.url("/pulls")})]
        with pytest.raises(NightcrewError, match="does not get the token"):
            await deliver(forge, proposal)
    assert not other.posts


@both
async def test_a_refusal_names_its_fix(forge, proposal, monkeypatch):
    with pytest.raises(NightcrewError, match=r"404.*pull_request\.project \(acme/other\)"):
        await deliver(forge, proposal, project="acme/other")
    forge.git("branch", "-D", "main")
    with pytest.raises(NightcrewError, match=r"field base|no branch main .*pull_request\.base"):
        await deliver(forge, proposal)
    monkeypatch.setenv("DUMMY_TOKEN", "wrong")
    with pytest.raises(NightcrewError, match=r"401.*valid token as DUMMY_TOKEN"):
        await deliver(forge, proposal)
