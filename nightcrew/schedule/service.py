"""All that `serve` adds for its mission files: two routes, and a keeper for each."""

from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from common.errors import NightcrewError
from nightcrew.dashboard.guard import OpenRoute
from nightcrew.dashboard.probes import open_route
from nightcrew.metrics import exposition
from nightcrew.metrics.schedules import ScheduleMetrics
from nightcrew.schedule import webhook
from nightcrew.schedule.clerk import Clerk
from nightcrew.schedule.keeper import Keeper
from nightcrew.schedule.served import Served
from nightcrew.schedule.venue import open_venue
from nightcrew.views import screen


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
    async with open_venue(nats) as venue:
        clerk = await Clerk.at(venue)
        page = exposition.route(ScheduleMetrics(clerk.book, list(missions.values())))
        routes = [open_route("/metrics", page), webhook.route(missions, clerk)]
        keepers = [Keeper(served, clerk, nats).keep() for served in missions.values()]
        yield routes, keepers, {name: served.file for name, served in missions.items()}


def _mission_files(given: Sequence[Path]) -> Iterator[Path]:
    for path in given:
        if not path.is_dir():
            yield path
        elif found := sorted(path.glob("[!.]*.toml")):
            yield from found
        else:
            screen.warn(f"{path} holds no mission (*.toml), so nothing is scheduled from it.")
