import asyncio
import dataclasses
import re
import socket
from contextlib import ExitStack

from starlette.responses import Response

from common.domain.fold.fold import advance, apply
from common.domain.protocol import events as e
from common.domain.state.run_metrics import read
from common.domain.state.time_left import seconds_left
from common.runtime.telemetry import metrics_cache
from common.runtime.telemetry.meters import MOST_MODELS, Meters
from nightcrew.host import endpoints
from nightcrew.views.metrics.scrape_tracker import ScrapeTracker
from tests.cluster import free_ports, get
from tests.project import wait_until
from tests.scrape import scrape
from tests.simulation.stage import Stage, task


def test_a_run_that_waits_for_a_person_or_is_paused_is_not_running():
    stage = Stage([task("t1", "f1")])
    state = stage.state
    (job,) = state.jobs.queued
    began = state.progressed

    def after(event=None):
        advance(state, state.now + 10)
        assert not event or apply(state, event)
        return read(state, 0, state.now)

    assert after().ages["work", "queued"] == 10
    stage.claim(job)
    assert (after().status, after().progressed) == ("running", began)
    assert after(e.QuestionAsked(job, "k", "Which?", "this")).status == "waiting"
    answered = after(e.Answered("t1", "that"))
    assert (answered.status, answered.progressed) == ("running", state.now)
    assert after(e.PauseRequested()).status == "paused"
    stopped = after(e.RunStopped(e.Halt("breaker", "")))
    assert (stopped.status, stopped.breaker_open) == ("stopped", True)
    assert not after(e.Resumed()).breaker_open


def test_the_values_of_labels_stay_bounded():
    now, meters = [0.0], Meters()
    runs, reading = (
        metrics_cache.MetricsCache(lambda: now[0]),
        read(Stage([task("t1", "f1")]).state, 1, 0),
    )
    for number in range(500):
        meters.model("worker", f"model-{number}")
        for run in (f"once{number}-1", f"nightly-{number}"):
            runs.rest(run, reading)

    assert len(meters.models["worker"]) == MOST_MODELS + 1
    assert len(runs.readings()) <= metrics_cache.MOST_ENDED
    assert [label for label in runs.readings() if "nightly" in label] == ["nightly"]
    runs.post("going-1", reading)
    runs.rest("stopped-1", dataclasses.replace(reading, stopped=e.Halt("person", "")))
    now[0] += 100 * metrics_cache.ENDED_SECONDS
    assert set(runs.readings()) == {"going", "stopped"}


def test_the_end_is_estimated_from_the_pace_so_far():
    stage = Stage(task(f"t{n}") for n in range(10))
    for name in ("t0", "t1"):
        stage.claim(stage.job(name))
    assert seconds_left(stage.state) is None

    stage.wait(60)
    stage.work("t0")
    stage.claim(stage.job("t2"))

    # Nine tasks of a minute each, two of them half done, on two workers.
    assert seconds_left(stage.state) == 8 * 60 / 2 + stage.state.merging.gate_length


def test_only_somebody_who_will_come_again_is_waited_for():
    scrapers = ScrapeTracker()
    assert not scrapers.patience()
    scrapers.note({"user-agent": "curl"})
    assert not scrapers.patience()
    scrapers.note({"x-prometheus-scrape-timeout-seconds": "10"})
    assert scrapers.patience()


async def test_clients_that_hang_lock_out_no_other():
    async def page(_):
        return Response("fine")

    (port,) = free_ports(1)
    async with endpoints.serving("127.0.0.1", port, {"/": page}):
        crowd = range(endpoints.MOST_CONNECTIONS + 5)
        hanging = [await asyncio.open_connection("127.0.0.1", port) for _ in crowd]
        assert await hanging[0][0].read() == b""
        assert await asyncio.to_thread(get, port, "/") == (200, "fine")
    for _, writer in hanging:
        writer.close()


def test_a_run_serves_its_dashboard_and_ends_although_a_scraper_hangs(project):
    project.numbered(1)
    project.mission(worker={"command": f"{project.hold()}; sed -i s/old/new/ {{paths}}"})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = project.cli("run", "--dashboard", taken.getsockname()[1], code=2)
    assert "--dashboard" in refused.err
    assert len(refused.err.splitlines()) == 1

    (port,) = free_ports(1)
    run = project.start("run", "--dashboard", "--metrics-port", port)
    project.reached()
    dashboard = int(re.search(r"Dashboard: http://[\w.]+:(\d+)", run.err)[1])
    assert wait_until(lambda: get(dashboard, "/")[0], "the dashboard") < 500
    wait_until(lambda: scrape(port).get(("slots_busy", "work", "worker")) == 1, "a busy slot")
    with ExitStack() as stack:
        for request in (b"", b"GET /met", b"\xff\r\n\r\n"):
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(request)
        project.release()
        run.finish(0)
    assert get(dashboard, "/")[0] is None
