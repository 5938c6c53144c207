import asyncio
import threading
from collections import Counter

import pytest

from common.bus import queues
from common.bus.connection import connect
from common.domain.protocol.jobs import GateJob, Ticket
from tests.cluster import free_ports, get
from tests.loopback.roles import renew, task_of
from tests.project import wait_until

pytestmark = pytest.mark.slow


def test_workers_scale_1_8_0_4_with_nothing_lost_or_paid_twice(project, provider, url, hire):
    names, replies = project.numbered(12), threading.Event()

    def slow(seen):
        assert replies.wait(120)
        return renew(seen)

    project.mission(worker={"model": project.model(provider, "m", slow)})
    hire(url, "planner judge")
    ports = free_ports(8)

    def worker(port):
        return hire(url, "worker", "--slots", 1, "--metrics-port", port, ready=False)[0]

    workers = [worker(ports[0])]
    run = project.start("submit", "--nats", url, "--wait", "--json")
    provider.wait_for(lambda requests: len(requests) == 1)
    workers += map(worker, ports[1:])
    provider.wait_for(lambda requests: len(requests) == 8, timeout=120)

    for leaving in workers:
        leaving.process.terminate()
    for port in ports:
        wait_until(lambda port=port: get(port, "/readyz") == (503, "draining\n"), "the drain")
        assert get(port, "/healthz")[0] == 200
    replies.set()
    for leaving in workers:
        leaving.finish(0)
    assert len(provider.requests) == 8
    hire(url, "worker " * 4, "--slots", 1)
    done = run.finish(0)

    assert done.paths("accepted") == names
    assert {task["attempts"] for task in done.tasks.values()} == {1}
    asked = Counter((task_of(seen), seen.step) for seen in provider.requests)
    assert asked == {(task, step): 1 for task in done.tasks for step in (0, 1)}
    usage = done.json["usage"]
    assert (usage["model_calls"], usage["lost_calls"]) == (24, 0)


async def test_a_process_that_leaves_keeps_no_job_that_it_was_about_to_get(url, monkeypatch):
    # With this lease, only a job that is handed back comes again.
    monkeypatch.setattr(queues, "LEASE_SECONDS", 3600.0)
    async with connect(url) as bus, connect(url) as other:
        staying = await queues.Inbox.open(other, "gate")
        for number in range(12):
            leaving = await queues.Inbox.open(bus, "gate")
            waiting = asyncio.create_task(leaving.next())
            ticket = Ticket("r", 1, GateJob(f"j{number}", "0"))
            posted = asyncio.create_task(queues.post(other, ticket))
            for _ in range(number):
                await asyncio.sleep(0)
            waiting.cancel()
            (got,) = await asyncio.gather(waiting, return_exceptions=True)
            await leaving.aclose()
            if isinstance(got, queues.Delivery):
                await got.put_back()
            await posted

            delivery = await asyncio.wait_for(staying.next(), 60)
            assert delivery.ticket == ticket
            await delivery.done()


def test_status_says_what_a_run_waits_for_as_processes_come_and_go(project, url, hire):
    project.numbered(1)
    project.mission(worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"})
    project.cli("submit", "--nats", url)
    unplanned = project.cli("status", "--nats", url, "--json").json
    assert unplanned["status"] == "running"
    assert "waits for a planner" in unplanned["reason"]
    assert "waits for a planner" in project.cli("status", "--nats", url).out
    first, *_ = hire(url, "worker planner judge")
    project.reached()
    assert project.cli("status", "--nats", url, "--json").json["reason"] is None

    first.process.terminate()
    first.finish(0)

    project.release()
    hire(url, "worker")
    assert project.cli("submit", "--nats", url, "--wait", "--json").tasks["t1"]["attempts"] == 1
