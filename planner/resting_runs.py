"""Keeps the runs that no planner schedules in this planner's metrics."""

import asyncio
import logging
import time

from common.bus.connection import Bus
from common.bus.log import Log, awake, lengths
from common.domain.fold.replay import Replay
from common.domain.protocol.events import RunEnded
from common.domain.state.run_metrics import read
from common.runtime.telemetry.metrics_cache import ENDED_SECONDS, MetricsCache

log = logging.getLogger(__name__)

LOOK_SECONDS = 2.0


async def export_resting_runs(bus: Bus, metrics_cache: MetricsCache) -> None:
    """Every planner does this, so a stopped run outlasts the one that last scheduled it."""
    seen: dict[str, int] = {}
    while True:
        now, going = await lengths(bus), set(await awake(bus))
        for run in seen.keys() - now.keys():
            metrics_cache.drop(run)
        # A run that is awake is read again once it rests, whether or not its log has grown.
        resting = {run: length for run, length in now.items() if run not in going}
        for run in (run for run, length in resting.items() if seen.get(run) != length):
            try:
                await _export(Log(bus, run), metrics_cache, first=run not in seen)
            except Exception:
                log.exception("cannot export the metrics of %s", run)
        seen = dict.fromkeys(now, 0) | resting
        await asyncio.sleep(LOOK_SECONDS)


async def _export(run_log: Log, metrics_cache: MetricsCache, *, first: bool) -> None:
    entry = await run_log.last_entry() if first else None
    ended = entry and any(isinstance(event, RunEnded) for event in entry.events)
    if entry and ended and entry.at < time.time() - ENDED_SECONDS:
        return
    await run_log.catch_up(replay := Replay())
    if replay.state and not replay.state.going:
        metrics_cache.rest(run_log.run, read(replay.state, replay.written, time.time()))
