"""A checkpoint saves time, and never changes what a reader concludes."""

import pytest

from common.bus import checkpoint
from common.bus import log as logs
from common.bus.connection import LOG, connect
from common.domain.protocol import events as e
from tests.server import user_server
from tests.simulation.likeness import likeness
from tests.simulation.stage import run_spec, task


@pytest.fixture
async def log(tmp_path, monkeypatch):
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(logs, "CHECKPOINT_ENTRIES", 2)
    with user_server(tmp_path, "-js", "-sd", ".") as url:
        async with connect(url, patience=10) as bus:
            yield logs.Log(bus, "r")


async def begin(log, *names, at=1.0):
    seen = await log.report(e.RunStarted(run_spec()))
    started = e.IterationStarted(1, tuple(map(task, names)))
    return await log.decide(e.LogEntry(e.FORMAT, at, (started,), seen), after=0)


async def from_the_top(log):
    return await log.load(listener=lambda *_: None)


async def test_a_reader_that_starts_from_a_checkpoint_reaches_the_same_state(log):
    await begin(log, "a", "b")
    await log.report(e.PauseRequested())
    await log.load()
    assert checkpoint.load("r").position == 3
    await log.report(e.CancelRequested())

    assert likeness(await log.load()) == likeness(await from_the_top(log))
    assert (await log.load()).ended.status == "cancelled"


async def test_the_checkpoint_of_an_earlier_run_of_the_same_name_is_ignored(log):
    await begin(log, "old")
    await log.load()
    config = (await log.bus.js.stream_info(LOG)).config
    await log.bus.js.delete_stream(LOG)
    await log.bus.js.add_stream(config)
    await begin(log, "new", at=2.0)

    assert list((await log.load()).tasks.rows) == ["new"]


@pytest.mark.parametrize("damage", [lambda data: data[:200], lambda data: b"x" + data])
async def test_a_damaged_checkpoint_is_ignored(log, tmp_path, damage):
    await begin(log, "a")
    await log.load()
    file = tmp_path / "home/caches/r/checkpoint"
    file.write_bytes(damage(file.read_bytes()))

    assert checkpoint.load("r") is None
    assert list((await log.load()).tasks.rows) == ["a"]
