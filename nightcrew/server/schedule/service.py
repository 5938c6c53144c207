"""All that `serve` adds for its mission files: two routes, and a loop for each."""

from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from common.base.errors import NightcrewError
from nightcrew.host import screen
from nightcrew.host.schedule_store import open_store
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.server.http.guard import OpenRoute
from nightcrew.server.schedule import webhook
from nightcrew.server.schedule.metrics import ScheduleMetrics
from nightcrew.server.schedule.schedule_loop import ScheduleLoop
from nightcrew.server.schedule.served import Served
from nightcrew.views.metrics import exposition


@asynccontextmanager
async def scheduling(
    files: Sequence[Path], nats: str | None
) -> AsyncIterator[tuple[list[OpenRoute], list[Coroutine[Any, Any, None]], dict[str, Path]]]:
    """Yields the routes, the keepers, and each mission's file."""
    missions: dict[str, Served] = {}
    for served in (Served(file, fleet=bool(nats)) for file in _mission_files(files)):
        if other := missions.get(served.name):
            raise NightcrewError(
                f"{other.file} and {served.file} are both named {served.name}, and would share "
                "their windows. Rename one, or give it once."
            )
        missions[served.name] = served
    async with open_store(nats) as store:
        schedule_log = await ScheduleLog.at(store)
        page = exposition.route(ScheduleMetrics(schedule_log.schedules, list(missions.values())))
        routes = [OpenRoute("/metrics", page), webhook.route(missions, schedule_log)]
        loops = [ScheduleLoop(served, schedule_log, nats).keep() for served in missions.values()]
        yield routes, loops, {name: served.file for name, served in missions.items()}


def _mission_files(given: Sequence[Path]) -> Iterator[Path]:
    for path in given:
        if not path.is_dir():
            yield path
        elif found := sorted(path.glob("[!.]*.toml")):
            yield from found
        else:
            screen.warn(f"{path} holds no mission (*.toml), so nothing is scheduled from it.")
