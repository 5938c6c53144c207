import asyncio
import json

import pytest

from common.base.errors import NightcrewError
from common.bus import queues
from common.bus.connection import Overtaken, connect
from common.bus.log import Log
from common.bus.transcript import Transcript
from common.domain.protocol.events import FORMAT, LogEntry, PlanProposed
from common.domain.protocol.jobs import GateJob, Ticket
from common.domain.protocol.steps import Said, TakenOver
from tests.server import user_server


@pytest.fixture
async def bus(tmp_path):
    with user_server(tmp_path, "-js", "-sd", ".") as url:
        async with connect(url, patience=10) as bus:
            yield bus


async def test_a_replaced_scheduler_cannot_write_but_reports_do_not_get_in_its_way(bus):
    log, entry = Log(bus, "r"), LogEntry(FORMAT, 0.0, (), seen=0)
    first = await log.decide(entry, after=0)
    await log.report(PlanProposed())
    await log.decide(entry, after=first)

    with pytest.raises(Overtaken):
        await log.decide(entry, after=first)


async def test_a_new_holder_continues_a_transcript_and_shuts_the_old_ones_out(bus):
    old, new, late = (Transcript(bus, "r", "j1") for _ in range(3))
    larger_than_a_message = Said("x" * 3_000_000)
    await old.append(larger_than_a_message)

    assert await new.take_over(3) == [larger_than_a_message]
    with pytest.raises(Overtaken):
        await old.append(Said("too late"))
    with pytest.raises(Overtaken):
        await late.take_over(2)
    assert (await new.read())[1:] == [TakenOver(3)]


async def test_more_than_a_thousand_jobs_can_be_worked_on_at_once(bus):
    inbox = await queues.Inbox.open(bus, "gate")
    tickets = [Ticket("r", 1, GateJob(f"j{number}", "0")) for number in range(1100)]
    await asyncio.gather(*(queues.post(bus, ticket) for ticket in tickets))

    assert {(await inbox.next()).ticket for _ in tickets} == set(tickets)


async def test_a_log_from_a_newer_format_is_refused_untouched(bus):
    newer = {"format": FORMAT + 1, "at": 0, "events": [{"type": "Unheard"}]}
    end = await bus.publish("nightcrew.log.r.report", json.dumps(newer).encode())

    with pytest.raises(NightcrewError, match="Upgrade nightcrew"):
        await Log(bus, "r").load()
    assert await Log(bus, "r").end() == end
