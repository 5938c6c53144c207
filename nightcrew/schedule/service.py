"""All that `serve` adds for its mission files: two routes, and a keeper for each."""

from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from common.errors import NightcrewError
from nightcrew.dashboard.guard import OpenRoute
from nightcrew.metrics import exposition
from nightcrew.metrics.schedules import ScheduleMetrics
from nightcrew.schedule import webhook
from nightcrew.schedule.clerk import Clerk
from nightcrew.schedule.keeper import Keeper
from nightcrew.schedule.served import Served
from nightcrew.schedule.venue import open_venue


@asynccontextmanager
async def scheduling(
    files: Sequence[Path], nats: str | None
) -> AsyncIterator[tuple[list[OpenRoute], list[Coroutine[Any, Any, None]]]]:
    missions: dict[str, Served] = {}
    for served in (Served(file, fleet=bool(nats)) for file in files):
        if other := missions.get(served.name):
            raise NightcrewError(
                f"{other.file} and {served.file} are both named {served.name}, and would share "
                "their windows. Rename one, or give it once."
            )
        missions[served.name] = served
    async with open_venue(nats) as venue:
        clerk = await Clerk.at(venue)
        page = exposition.route(ScheduleMetrics(clerk.book, list(missions.values())))

        async def metrics(_: Request) -> Response:
            answer = await page()
            return Response(answer.body, media_type=answer.kind)

        routes = [OpenRoute("/metrics", metrics), webhook.route(missions, clerk)]
        yield routes, [Keeper(served, clerk, nats).keep() for served in missions.values()]
