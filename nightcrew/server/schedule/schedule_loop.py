"""Serves one mission: takes its windows through the book, with its other duties beside that."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from common.base.errors import NightcrewError
from common.base.text import clip
from nightcrew.delivery.notify.notices import BODY_BYTES
from nightcrew.host import screen
from nightcrew.runs.schedules.account import release_abandoned
from nightcrew.runs.schedules.schedule_log import Clerk
from nightcrew.runs.schedules.schedule_state import WELL, Settled
from nightcrew.server.schedule.branch_poller import Lookout
from nightcrew.server.schedule.decide import decide
from nightcrew.server.schedule.schedule_handle import Desk
from nightcrew.server.schedule.schedule_notifier import Announcer
from nightcrew.server.schedule.served import Served
from nightcrew.server.schedule.window_process import delegate

LOOK_SECONDS = 0.25
RECOVER_SECONDS = 5.0


class Keeper:
    def __init__(self, served: Served, clerk: Clerk, nats: str | None) -> None:
        self._desk, self._nats = Desk(served, clerk), nats
        self._announcer = Announcer(self._desk)

    async def keep(self) -> None:
        """Never returns. Each duty has its own task, so a slow one delays no window."""
        announcer = self._announcer
        async with asyncio.TaskGroup() as group:
            for duty in (
                *(self._turn, self._take_over, self._work, Lookout(self._desk).poll),
                *(announcer.post, announcer.sign_off, announcer.mind_file),
            ):
                group.create_task(self._repeat(duty))

    async def _repeat(self, duty: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await duty()
            except (NightcrewError, OSError) as error:
                screen.warn(f"{self._desk.name}: {error}")
                await asyncio.sleep(RECOVER_SECONDS)
            await asyncio.sleep(LOOK_SECONDS)

    async def _turn(self, dead: str | None = None) -> None:
        desk, served = self._desk, self._desk.served
        served.refresh()
        while await desk.write(
            lambda: decide(
                desk.clerk.book, served.mission, time.time(), desk.me, dead, served.read_at
            )
        ):
            pass

    async def _take_over(self) -> None:
        desk = self._desk
        holder = (running := desk.page.running) and running.holder
        if holder and holder != desk.me and not await desk.clerk.venue.is_alive(holder):
            await self._turn(dead=holder)
        await release_abandoned(desk.clerk, desk.served.spec.pool or desk.name)

    async def _work(self) -> None:
        desk = self._desk
        if (window := desk.page.running) is None or window.holder != desk.me:
            return
        if (result := await delegate(desk, window, self._nats)) is None:
            return
        if result.outcome in WELL and result.heard:
            await self._announcer.beat(window, result.outcome)
        detail = clip(result.detail, BODY_BYTES)
        line = Settled(
            *(desk.name, window.key, time.time(), result.outcome, detail, result.spent),
            fingerprint=result.fingerprint,
        )
        await desk.write(lambda: line if window.holder == desk.me else None)
