"""A made-up log of any size, written by the real scheduler.

`python -m tests.nightcrew.dashboard.made_up` times the dashboard on 10,000 tasks.
"""

import asyncio
import heapq
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from common.bus.connection import connect
from common.bus.log import Log
from common.domain.fold.replay import Replay
from common.domain.mission.mission import Budget
from common.domain.mission.task import Change, Rejection, Task
from common.domain.protocol import events as e
from common.domain.protocol import jobs as j
from common.domain.protocol.requests import Claim
from planner.rules.turn import due, take_turn
from tests.nightcrew.server.dashboard.visit import Site, chromium
from tests.project import Project, wait_until
from tests.server import user_server
from tests.simulation.stage import run_spec

SLOTS = 16


def entries(tasks):
    """Every 97th task is refused. The sequences are those of a bus with no other run."""
    log, replay, chance, busy, now = [], Replay(), random.Random(1), [], time.time() - 86400
    plan = tuple(Task(f"t{n}", f"Port module {n}", paths=(f"m{n}.py",)) for n in range(tasks))

    def report(*events):
        log.append(e.LogEntry(e.FORMAT, now, events))
        replay.feed(len(log), log[-1])

    def result_of(job):
        match job:
            case j.PlanJob():
                return j.Planned(plan)
            case j.WorkJob():
                return j.Attempted(Change("head", job.id))
            case j.JudgeJob() if int(job.task.id[1:]) % 97 == 96:
                return j.Retry(Rejection("check", "its check fails", "E501 line too long"))
            case j.JudgeJob():
                return j.Accept(("check",))
            case j.GateJob():
                commits = tuple((c.task, c.change.commit) for c in job.candidates)
                return j.Gated(True, job.id if commits else job.onto, commits, seconds=20.0)
        return j.Audited()

    report(e.RunStarted(run_spec(budget=Budget(breaker=tasks))), e.Resumed())
    state = replay.begin(now)
    while True:
        log.append(take_turn(replay, (), now))
        while due(replay, now):
            log.append(take_turn(replay, (), now))
        if not state.going:
            return log
        for queue, line in list(state.jobs.to_publish.items()):
            while line and state.jobs.active[queue] - state.jobs.depth[queue] < SLOTS:
                job_row = next(iter(line.values()))
                claim = Claim(job_row.id, job_row.id, job_row.ticket, "holder", 1, 0, 0, e.FORMAT)
                log.append(take_turn(replay, [claim], now))
                seconds = chance.uniform(10, 50) if queue != "judge" else chance.uniform(2, 8)
                heapq.heappush(busy, (now + seconds, job_row.id))
        if busy:
            now, job = heapq.heappop(busy)
            report(e.JobFinished(job, result_of(state.jobs.all[job].job)))
        else:
            now += 10


async def publish(url, log, run="staged-1"):
    async with connect(url) as bus:
        stored, last = Log(bus, run), 0
        for entry in log:
            if entry.seen is None:
                await stored.report(*entry.events)
            else:
                last = await stored.decide(entry, last)


def measure(project, url, tasks=10_000):
    asyncio.run(publish(url, log := entries(tasks)))
    site, run = Site.serve(project, "--nats", url), "/api/runs/staged-1"
    began = time.monotonic()
    wait_until(lambda: site.ask(run).status == 200)
    print(f"{tasks:,} tasks, {len(log):,} entries: first read {time.monotonic() - began:.1f} s")
    for path in ("/api/runs", run, f"{run}/tasks?page=200", f"{run}/tasks?find=module+99"):
        seconds = []
        for _ in range(11):
            began = time.monotonic()
            size = len(site.ask(path).body)
            seconds.append(time.monotonic() - began)
        print(f"{path}: {median(seconds) * 1000:.0f} ms, {size / 1000:.1f} kB")
    with chromium() as browser:
        page, began = browser.new_page(), time.monotonic()
        page.goto(site.link("/runs/staged-1"))
        page.get_by_text("page 1 of").wait_for()
        print(f"the page: {time.monotonic() - began:.2f} s, {page.locator('*').count():,} elements")
    for which in ("first", "next"):
        began = time.monotonic()
        assert site.ask(f"{run}/steer", {"action": "pause"}).status == 200
        print(f"the {which} order: {time.monotonic() - began:.1f} s")
    status = Path(f"/proc/{site.process.pid}/status").read_text()
    print("peak memory:", status.partition("VmHWM:")[2].split("\n")[0].strip())


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        user_server(Path(folder, "server"), "-js", "-sd", ".") as address,
    ):
        user = Project(Path(folder))
        try:
            measure(user, address)
        finally:
            user.close()
