"""A run that a person starts spends from the same day and month as the windows do."""

import time

import pytest
from msgspec.structs import replace

from common.bus.connection import connect
from common.domain.mission.mission import Budget
from common.domain.mission.run_spec import RunSpec, Source
from common.domain.protocol.events import Halt, RunEnded
from common.domain.state.ledger import Spend
from common.domain.state.state import State
from nightcrew.host.schedule_store import store_of
from nightcrew.project.inputs import ceilings
from nightcrew.project.project import Project
from nightcrew.runs.schedules.account import Account, as_drawn, release_abandoned
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.runs.schedules.schedule_state import Money, TriggerEvent, WindowOpened
from nightcrew.server.schedule.decide import decide
from tests.nightcrew.server.schedule.in_memory import mission, noon
from tests.server import user_server

JOB = mission(usd=8, branch="main", daily_usd=10, timezone=noon())
RUN_SPEC = RunSpec(JOB, Source("base"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path))


def having_spent(usd, ended=True, stopped=None):
    state = State(RUN_SPEC, 0)
    state.ledger.spent = Spend(usd=usd)
    state.ended, state.stopped = RunEnded("succeeded") if ended else None, stopped
    return state


async def draw(run, before=None, bus=None):
    account = Account(JOB.schedule, run, bus)
    return account, (await account.draw(RUN_SPEC, before)).mission.budget.usd


async def window(bus=None):
    """The first one, after a server's turn."""
    schedule_log = await ScheduleLog.at(store_of(bus))
    page, opened = (
        schedule_log.schedules.pages["job"],
        WindowOpened("job", "e", 0, event=TriggerEvent("e")),
    )
    await schedule_log.write(lambda: None if page.windows else opened)
    await release_abandoned(schedule_log, "job")
    await schedule_log.write(
        lambda: decide(schedule_log.schedules, JOB, time.time(), "server", None)
    )
    return page.windows["e"]


async def test_a_window_waits_for_a_run_by_hand_and_then_gets_what_that_left(capsys):
    account, ceiling = await draw("a")
    assert (ceiling, (await window()).state) == (8, "waiting")
    await account.settle(having_spent(7))
    assert (await window()).ceiling == Money(usd=3)

    account, ceiling = await draw("b")
    await account.settle(having_spent(0))
    assert ceiling == 0
    assert (
        "schedule.daily_usd ($10.00) is used up, and $3.00 is reserved for runs that are going, "
        "and $7.00 went to runs started by hand. This run counts there, and may spend $0.00"
    ) in capsys.readouterr().err


async def test_starting_afresh_does_not_start_the_day_afresh():
    granted = []
    for spent in (6, 4, 0):
        account, ceiling = await draw("the same id")
        await account.settle(having_spent(spent))
        granted.append(ceiling)
    assert granted == [8, 4, 0]
    assert (await window()).state == "over_budget"


async def test_a_killed_runs_draw_counts_in_full_until_it_is_resumed():
    killed, _ = await draw("a")
    await killed._stack.aclose()
    assert (await window()).ceiling == Money(usd=2)

    resumed, ceiling = await draw("a", having_spent(5, ended=False))
    assert ceiling == 8
    await resumed.settle(having_spent(6))
    assert (await draw("b"))[1] == 2


async def test_what_a_fleet_may_yet_spend_stays_counted_until_somebody_sees_the_end(tmp_path):
    with user_server(tmp_path / "s", "-js", "-sd", ".") as url:
        async with connect(url, patience=10) as bus:

            async def counted():
                return [
                    c.amount.usd
                    for c in (await ScheduleLog.at(store_of(bus))).schedules.charges("job")
                ]

            account, _ = await draw("a", bus=bus)
            await account.settle(having_spent(1, ended=False))
            await account.settle(having_spent(2, ended=False, stopped=Halt("person", "")))
            assert await counted() == [8]
            await Account(JOB.schedule, "a", bus).settle(having_spent(3))
            assert await counted() == [3]
    assert not (tmp_path / "schedules").exists()


def test_a_reload_lowers_the_ceiling_that_was_drawn_and_never_raises_it():
    project = Project(None, RUN_SPEC, [], (), pooled=JOB.schedule)
    assert [as_drawn(project, mission(usd=usd)).mission.budget.usd for usd in (3, 9)] == [3, 8]


def test_only_a_mission_with_a_model_draws_and_in_the_pools_unit():
    assert ceilings.with_pool(mission(daily_usd=10))[1] is None
    assert ceilings.with_pool(mission(usd=1, once=True))[1] is None
    pooled, spec = ceilings.with_pool(replace(JOB, budget=Budget(tokens=5)))
    assert (pooled.budget, spec) == (Budget(tokens=5, usd=10), JOB.schedule)
