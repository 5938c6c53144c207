"""Windows, overlap, downtime, daylight saving and budgets, with the clock passed in."""

from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from common.domain.mission.schedule import ScheduleSpec
from nightcrew.runs.schedules import times
from nightcrew.runs.schedules.schedule_state import Money, Reopened
from nightcrew.server.schedule.decide import due, on_commit
from tests.nightcrew.server.schedule.in_memory import DAY, Desk, at, mission


def test_a_window_runs_once_whoever_asks_and_however_the_mission_is_edited():
    handle, job = Desk(), mission(cron="0 2 * * *")
    assert handle.turn(job, at("01-01T03:00")) == {}
    assert handle.turn(job, at("01-02T02:00"), "a") == {"20300102T020000Z": "running"}
    handle.turn(job, at("01-02T02:00"), "b")
    assert handle.pages["job"].running.holder == "a"
    handle.turn(job, at("01-02T02:01"), "b", dead="a")
    handle.turn(job, at("01-02T02:01"), "c", dead="a")
    assert handle.pages["job"].running.holder == "b"
    handle.finish(at("01-02T02:05"))

    same_moment = mission(cron="0 3 * * *", timezone="Europe/Berlin")
    handle.turn(same_moment, at("01-02T01:59"), "a server whose clock is behind")
    for edited in (same_moment, mission(cron="0 * * * *"), job):
        assert handle.turn(edited, at("01-02T02:30")) == {"20300102T020000Z": "succeeded"}


def test_after_downtime_only_the_newest_window_runs_and_the_rest_are_told_of_once():
    handle, job = Desk(), mission(cron="0 2 * * *")
    handle.turn(job, at("01-01T03:00"))
    assert due(handle.pages["job"], job.schedule, at("01-05T09:00")) == at("01-02T02:00")

    states = handle.turn(job, at("01-05T09:00"))

    assert states == {"20300104T020000Z": "missed", "20300105T020000Z": "running"}
    (told,) = handle.pages["job"].untold.values()
    assert "3 windows, from 20300102T020000Z" in told.detail
    assert due(handle.pages["job"], job.schedule, at("01-05T09:00")) == at("01-06T02:00")


def test_a_window_later_than_catch_up_is_missed_until_a_person_asks_for_it():
    handle, job = Desk(), mission(cron="0 2 * * *", catch_up="4h")
    handle.turn(job, at("01-01T03:00"))
    assert handle.turn(job, at("01-02T09:00")) == {"20300102T020000Z": "missed"}
    handle.enter(Reopened("job", "20300102T020000Z", at("01-02T10:00")))
    assert handle.turn(job, at("01-02T10:00")) == {"20300102T020000Z": "running"}


def test_runs_never_overlap_and_only_the_newest_window_of_the_clock_waits():
    handle, job = Desk(), mission(cron="0 * * * *")
    for moment in ("00:30", "01:00", "02:00"):
        handle.turn(job, at(f"01-01T{moment}"))
    handle.event("e", at("01-01T02:30"))
    states = handle.turn(job, at("01-01T03:00"))
    assert list(states.values()) == ["running", "skipped", "waiting", "waiting"]
    assert due(handle.pages["job"], job.schedule, at("01-01T03:40")) == at("01-01T03:00")
    handle.finish(at("01-01T03:50"))
    assert handle.turn(job, at("01-01T03:50"))["e"] == "running"


@pytest.mark.parametrize(
    ("cron", "since", "ends"),
    [
        # Berlin skips 02:00 to 03:00 on 31 March, and has it twice on 27 October.
        ("30 2 * * *", "03-30T12:00", ["03-31T01:00", "04-01T00:30"]),
        ("0,30 2,3 * * *", "03-30T12:00", ["03-31T01:00", "03-31T01:30", "04-01T00:00"]),
        ("30 2 * * *", "10-26T12:00", ["10-27T00:30", "10-28T01:30"]),
        ("30 2 * * *", "10-27T01:10", ["10-28T01:30"]),
        ("30 * * * *", "10-27T00:00", ["10-27T00:30", "10-27T01:30", "10-27T02:30"]),
    ],
)
def test_a_fixed_time_comes_once_on_a_day_when_the_clocks_change(cron, since, ends):
    spec = ScheduleSpec(cron=cron, timezone="Europe/Berlin")
    assert list(islice(times.ends_after(spec, at(since)), len(ends))) == [*map(at, ends)]


@pytest.mark.parametrize(
    ("once", "key"), [(True, "once"), ("2030-01-01 03:00", "20300101T020000Z")]
)
def test_once_is_once(once, key):
    handle, job = Desk(), mission(once=once, timezone="Europe/Berlin")
    assert bool(handle.turn(job, at("01-01T01:59"))) == (once is True)
    handle.turn(job, at("01-01T02:00"))
    handle.finish(at("01-01T02:10"))
    assert handle.turn(job, at("06-01T02:00")) == {key: "succeeded"}
    assert due(handle.pages["job"], job.schedule, at("06-01T02:00")) is None


def test_a_branch_runs_for_each_new_commit_and_moves_during_a_run_come_to_one():
    handle, job = Desk(), mission(branch="main")

    def see(*commits):
        for commit in commits:
            if line := on_commit(handle.pages["job"], "job", "main", commit, 0):
                handle.enter(line)
        return list(handle.turn(job, 0))

    assert see("a", "a") == []
    assert see("b", "c", "d") == ["b"]
    handle.finish(0)
    assert see("a", "b", "d") == ["b", "d"]


def test_a_pool_waits_for_what_is_reserved_gives_what_is_left_and_renews_at_local_midnight():
    handle, now = Desk(), at("01-01T12:00")
    one, two = (
        mission(name, 8, pool="team", daily_usd=10, timezone="Asia/Tokyo") for name in ("a", "b")
    )
    handle.event("1", now, "a"), handle.event("1", now, "b")
    assert (handle.turn(one, now), handle.turn(two, now)) == ({"1": "running"}, {"1": "waiting"})
    handle.finish(now, "a", usd=7)
    handle.turn(two, now)
    assert handle.pages["b"].running.ceiling == Money(usd=3)
    handle.finish(now, "b", "stopped", usd=3)

    handle.enter(Reopened("b", "1", now))
    assert handle.turn(two, at("01-01T14:59")) == {"1": "over_budget"}
    handle.enter(Reopened("b", "1", now))
    handle.turn(two, at("01-01T15:00"))
    assert handle.pages["b"].running.ceiling == Money(usd=8)
    assert handle.pages["b"].running.charge.amount == Money(usd=5)


STEPS = st.tuples(
    st.sampled_from("ab"), st.sampled_from([0, 600, DAY]), st.none() | st.floats(0, 1)
)


@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(STEPS, max_size=40))
def test_no_order_of_runs_spends_more_than_a_day_or_a_month_allows(steps):
    handle, now, days = Desk(), at("01-01T00:00"), {}
    job = mission(usd=4, pool="team", daily_usd=10, monthly_usd=25)
    for number, (name, pause, share) in enumerate(steps):
        now = min(now + pause, at("01-31T00:00"))
        if running := handle.pages[name].running:
            # With no word of what it spent, it may have spent everything.
            day, spent = running.charge.at // DAY, running.ceiling.usd * (share or 1)
            days[day] = days.get(day, 0) + spent
            handle.finish(now, name, usd=spent if share else None)
        handle.event(str(number), now, name)
        handle.turn(replace(job, name=name), now)
    assert max(days.values(), default=0) <= 10 + 1e-6
    assert sum(days.values()) <= 25 + 1e-6


def test_an_edit_of_cron_that_is_undone_owes_nothing_for_the_time_between():
    handle, daily, yearly = Desk(), mission(cron="0 2 * * *"), mission(cron="0 0 1 1 *")
    for edited, when in ((daily, "03-01T03:00"), (yearly, "03-01T04:00"), (daily, "03-09T03:00")):
        assert handle.turn(edited, at(when), read_at=at(when)) == {}
    assert handle.turn(daily, at("03-10T02:00")) == {"20300310T020000Z": "running"}
