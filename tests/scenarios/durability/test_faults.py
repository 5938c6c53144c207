"""A fault in one run, or in work that goes on in the background, is seen and stops nothing else."""

import asyncio
import json

import pytest

from common.base import background
from common.bus.connection import LOG, Overtaken, connect
from common.bus.log import Log
from common.domain.protocol.events import FORMAT, LogEntry, TaskRetried


async def test_a_run_that_cannot_be_folded_or_a_job_that_cannot_be_read_takes_no_role_down(
    project, server, hire
):
    project.numbered(1)
    project.mission(name="broken")
    run = project.cli("submit", "--nats", server.url).err.split(" as ")[1].split(".")[0]
    async with connect(server.url) as bus:
        log = Log(bus, run)
        await log.decide(LogEntry(FORMAT, 0.0, (TaskRetried("none", 0),), await log.end()), 0)
        await bus.publish("nightcrew.jobs.work.other-1", b"not a ticket")
    planner, worker, _ = hire(server.url, "planner worker judge")

    project.mission(name="sound")
    project.cli("submit", "--nats", server.url, "--wait")

    planner.wait_for(f"cannot schedule {run}")
    worker.wait_for("cannot read a job")
    assert planner.process.poll() is worker.process.poll() is None


async def test_a_failure_in_the_background_is_logged_or_raised(caplog):
    async def fail():
        raise OSError("no room")

    await asyncio.wait([background.start(fail(), "tidying")])
    with pytest.raises(OSError, match="no room"):
        await background.race(asyncio.Event().wait(), fail())
    assert "tidying has failed: no room" in caplog.text


@pytest.mark.parametrize(("codes", "stored"), [([10164], False), ([10158, 10158], True)])
async def test_the_answers_of_a_newer_cluster_are_understood(server, codes, stored):
    """A subscriber answers as such a cluster does, on a subject that no stream has."""
    async with connect(server.url, patience=10) as bus:

        async def answer(message):
            error = {"code": 409 if stored else 400, "err_code": codes.pop()} if codes else None
            reply = {"error": error} if error else {"stream": LOG, "seq": 7}
            await message.respond(json.dumps(reply).encode())

        await bus.client.subscribe("cluster", cb=answer)
        if stored:
            assert await bus.append(LOG, "cluster", b"", after=0) == 7
        else:
            with pytest.raises(Overtaken):
                await bus.append(LOG, "cluster", b"", after=0)
