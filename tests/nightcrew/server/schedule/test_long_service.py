"""A book that is kept for years stays small, and still lets nothing run twice."""

import asyncio
from contextlib import nullcontext

import pytest

from common.bus.connection import connect
from common.domain.mission.mission import Channel
from nightcrew.delivery.notify.notices import Notice
from nightcrew.host.schedule_store import store_of
from nightcrew.runs.schedules import checkpoint, schedule_log
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.runs.schedules.schedule_state import (
    MissionWindows,
    Money,
    ScheduleState,
    Settled,
    Told,
    TriggerEvent,
    WindowOpened,
)
from nightcrew.server.schedule import decide
from nightcrew.server.schedule.outboxes import month_of, outbox_at, recent_outboxes
from tests.nightcrew.server.schedule.in_memory import DAY, Desk, at, mission
from tests.server import user_server


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path))
    monkeypatch.setattr(decide, "KEPT_WELL", 2)
    monkeypatch.setattr(schedule_log, "CHECKPOINT_LINES", 10)
    return tmp_path / "schedules"


async def serve(scribe, job, now=0.0):
    """Until nothing is open."""
    page = scribe.schedules.pages["job"]
    while True:
        while await scribe.write(lambda: decide.decide(scribe.schedules, job, now, "me", None)):
            pass
        if not (window := page.running):
            return
        line = Settled("job", window.key, now, "succeeded", spent=Money(1, 0))
        await scribe.write(lambda line=line: line)


async def offer(scribe, key, digest=None):
    page, line = (
        scribe.schedules.pages["job"],
        WindowOpened("job", key, 0, event=TriggerEvent(key, digest=digest)),
    )
    return bool(await scribe.write(lambda: None if page.knows(key, line.event) else line))


def test_the_fold_of_three_years_is_no_larger_than_that_of_one():
    handle, job = Desk(), mission(usd=1, cron="0 2 * * *", monthly_usd=100)
    start, sizes = at("01-01T00:00"), []
    handle.turn(job, start)
    for day in range(3 * 365):
        handle.turn(job, now := start + day * DAY + 2 * 3600)
        handle.finish(now, outcome="stopped" if day == 0 else "succeeded", usd=1)
        handle.turn(job, now)
        sizes += [len(checkpoint.encode(handle, 0, b""))] if day % 365 == 364 else []

    page = handle.pages["job"]
    assert sizes[-1] < sizes[0] * 1.01
    assert (len(page.windows), page.outcomes["succeeded"]) == (decide.KEPT_WELL + 1, 3 * 365 - 1)
    assert page.windows["20300101T020000Z"].state == "stopped"
    assert 31 < len(handle.charges("job")) < 36
    # Not even a clock that is set back, or an appointment, brings a retired window round again.
    for again in (job, mission(once="2030-01-05 02:00")):
        assert "20300105T020000Z" not in handle.turn(again, at("01-05T02:00"))
        assert decide.due(page, again.schedule, now) in (None, now + DAY)


def test_failed_windows_are_bounded_by_their_number_and_by_their_events_bytes(monkeypatch):
    monkeypatch.setattr(decide, "KEPT_RESUMABLE", 4)
    monkeypatch.setattr(decide, "KEPT_BODY_BYTES", 20)
    handle, job = Desk(), mission(branch="main")

    def fail(key, body):
        handle.enter(WindowOpened("job", key, 0, event=TriggerEvent(key, body=body)))
        handle.turn(job, 0)
        handle.finish(ord(key), outcome="stopped")
        return "".join(handle.turn(job, 0))

    assert [fail(key, b"") for key in "abcde"][-1] == "bcde"
    monkeypatch.setattr(decide, "KEPT_RESUMABLE", 100)
    assert [fail(key, b"x" * 10) for key in "fgh"][-1] == "bcdegh"


@pytest.mark.parametrize("fleet", [False, True], ids=["one machine", "one bus"])
async def test_a_new_server_reads_only_the_end_and_opens_nothing_that_was_retired(
    folder, fleet, monkeypatch
):
    job = mission(once=True)
    with user_server(folder.with_name("s"), "-js", "-sd", ".") if fleet else nullcontext() as url:
        async with connect(url, patience=10) if fleet else nullcontext() as bus:
            first, behind = await ScheduleLog.at(store_of(bus)), await ScheduleLog.at(store_of(bus))
            await serve(first, job)
            for number in range(12):
                assert await offer(first, f"e{number}", f"body{number}")
                await serve(first, job, number + 1)

            folded, enter = [], ScheduleState.enter
            monkeypatch.setattr(ScheduleState, "enter", lambda *a: (folded.append(a), enter(*a)))
            new = await ScheduleLog.at(store_of(bus))
            assert len(folded) < schedule_log.CHECKPOINT_LINES
            assert list(new.schedules.pages["job"].windows) == ["e10", "e11"]
            assert new.schedules.charges("job") == first.schedules.charges("job")

            for scribe in (new, behind):
                await serve(scribe, job)
                assert not await offer(scribe, "e0")
                assert not await offer(scribe, "replayed", "body1")
                assert scribe.schedules.pages["job"].outcomes == {"succeeded": 13}
            taken = await asyncio.gather(*(offer(s, "fresh") for s in (first, new, behind)))
            assert sorted(taken) == [False, False, True]


async def test_a_checkpoint_holds_the_whole_fold_and_a_wrong_one_is_ignored(folder):
    handle, job = Desk(), mission(usd=1, cron="0 2 * * *", daily_usd=5)
    handle.turn(job, at("01-01T03:00"))
    handle.turn(job, at("01-05T03:00"))
    handle.finish(at("01-05T04:00"), usd=0.5)
    handle.enter(WindowOpened("job", "e", 0, event=TriggerEvent("e", body=b"\xff", digest="d")))
    handle.turn(job, at("01-05T05:00"))
    data = checkpoint.encode(handle, 0, b"of another book")

    copy = checkpoint.decode(data).schedules()
    assert vars(copy) == vars(handle)
    assert copy.pages["job"].open["e"] is copy.pages["job"].windows["e"]
    assert set(MissionWindows.__slots__) - set(checkpoint._Page.__struct_fields__) == {"recalled"}

    await (await ScheduleLog.at(store_of(None))).write(lambda: Told("other", "nothing"))
    for wrong in (data, data[:-1]):
        (folder / "bookmark").write_bytes(wrong)
        assert list((await ScheduleLog.at(store_of(None))).schedules.pages) == ["other"]


async def test_a_year_of_the_schedules_notices_is_listed(folder):
    store, routes = store_of(None), [Channel("webhook", "HOOK")]
    for days in (400, 300, 0):
        notice = Notice(f"{days}", "end", "job", "", "", at("06-15T00:00") - days * DAY)
        await outbox_at(store, "job", month_of(notice.at), routes).post([notice])

    held = [await outbox.read() for outbox in recent_outboxes(store, "job", at("06-15T00:00"))]
    assert [[t.notice.key for t in month] for month in held if month] == [["300"], ["0"]]
