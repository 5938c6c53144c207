import asyncio
import dataclasses
from contextlib import aclosing
from itertools import pairwise

import pytest

from common.base.errors import NightcrewError
from nightcrew.delivery.forge import api, pace
from nightcrew.delivery.forge.api import Api
from nightcrew.delivery.forge.body import body
from nightcrew.delivery.forge.errors import Silent, Unsettled
from nightcrew.delivery.forge.pace import Pace, pace_of
from tests.nightcrew.delivery.forge.delivering import Claims, both, deliver, target_at


class Clock:
    """Its time passes only in the waits of a pace."""

    def __init__(self, paced, meanwhile=lambda: None):
        self.now, self._meanwhile = 0.0, meanwhile
        paced.clock, paced.sleep = self, self.sleep

    def __call__(self):
        return self.now

    async def sleep(self, seconds):
        self.now += seconds
        self._meanwhile()
        await asyncio.sleep(0)


def pace_at(forge):
    return pace_of(forge.kind, forge.url.removeprefix("http://"))


def most_within(times, seconds):
    return max(sum(start <= at < start + seconds for at in times) for start in set(times))


async def test_hundreds_of_runs_keep_within_every_limit_of_github(capsys):
    paced, sent, going = Pace("github", "api.github.com"), [], []
    clock = Clock(paced)

    async def run():
        for write in (False, False, False, False, False, True, True, True):
            async with paced.turn(write=write, patience=0):
                going.append(write)
                await asyncio.sleep(0)
                assert len(going) == 1
                sent.append((clock.now, going.pop()))
                paced.count(write=write)

    await asyncio.gather(*(run() for _ in range(200)))

    writes = [at for at, write in sent if write]
    assert most_within(writes, 60) <= 80
    assert most_within(writes, 3600) == 500
    assert most_within([at for at, write in sent for _ in range(5 if write else 1)], 60) == 900
    assert all(later - earlier >= 1 for earlier, later in pairwise(writes[10:500]))
    assert clock.now < 3600 + 300, "and no slower than that"
    assert "to stay within the limits of api.github.com" in capsys.readouterr().err


@both
async def test_runs_share_the_pace_and_the_first_few_do_not_wait(forge, proposal, monkeypatch):
    monkeypatch.setattr(pace, "WRITE_GAP", 1)
    forge.clock = Clock(pace_at(forge))
    branches = [f"work{number}" for number in range(13)]
    for branch in branches:
        forge.git("branch", branch, "work")

    await asyncio.gather(
        *(deliver(forge, dataclasses.replace(proposal, branch=branch)) for branch in branches)
    )

    assert [request.at for request in forge.sent("POST")] == [0] * 10 + [1, 2, 3]


async def test_a_limit_that_one_run_meets_holds_the_others_back(forge, proposal):
    forge.clock = Clock(pace_at(forge))
    forge.faults["GET"] = [(429, {"Retry-After": 90})]
    async with aclosing(Api(target_at(forge))) as first:
        with pytest.raises(Unsettled):
            await first.call("GET", "/repos/acme/shop", dict)
    await deliver(forge, proposal)
    assert {request.at for request in forge.requests[1:]} == {90}

    pace_at(forge).pause(3000)
    with pytest.raises(NightcrewError, match=r"is rate-limiting\. Wait for 50m"):
        await deliver(forge, proposal)


async def test_no_claim_runs_out_and_no_edit_is_lost_during_a_wait(forge, proposal):
    claims, seen = Claims(), []

    def meanwhile():
        seen.append(claims[-1:])
        for pull in forge.pulls:
            pull.body += "\nLooks fine."

    def use_up_the_minute():
        for _ in range(80):
            pace_at(forge).count(write=True)

    forge.clock = Clock(pace_at(forge), meanwhile)
    use_up_the_minute()
    await deliver(forge, proposal, claims)
    assert seen == [[]]

    use_up_the_minute()
    newer = dataclasses.replace(proposal, head="d" * 40)
    await deliver(forge, newer, claims)
    assert forge.pulls[0].body == body(newer, 65_536) + "\nLooks fine."


async def test_a_silent_forge_costs_a_queue_one_timeout(forge, monkeypatch):
    monkeypatch.setattr(api, "REQUEST_SECONDS", 0.1)
    forge.faults["GET"] = ["hold"] * 5
    async with aclosing(Api(target_at(forge))) as client:
        calls = (client.call("GET", "/repos/acme/shop", dict) for _ in range(5))
        errors = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(error) for error in errors] == [Silent, *[Unsettled] * 4]
