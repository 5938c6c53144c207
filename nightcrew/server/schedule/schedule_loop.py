"""Serves one mission: opens, runs and settles its windows, with its other duties beside that."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from common.base.errors import NightcrewError
from common.base.text import clip
from nightcrew.delivery.notify.notices import BODY_BYTES
from nightcrew.host import screen
from nightcrew.runs.schedules.account import release_abandoned
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.runs.schedules.schedule_state import WELL, Settled
from nightcrew.server.schedule.branch_poller import BranchPoller
from nightcrew.server.schedule.decide import decide
from nightcrew.server.schedule.schedule_handle import ScheduleHandle
from nightcrew.server.schedule.schedule_notifier import ScheduleNotifier
from nightcrew.server.schedule.served import Served
from nightcrew.server.schedule.window_process import delegate

LOOK_SECONDS = 0.25
RECOVER_SECONDS = 5.0


class ScheduleLoop:
    def __init__(self, served: Served, schedule_log: ScheduleLog, nats: str | None) -> None:
        self._handle, self._nats = ScheduleHandle(served, schedule_log), nats
        self._notifier = ScheduleNotifier(self._handle)

    async def keep(self) -> None:
        """Never returns. Each duty has its own task, so a slow one delays no window."""
        notifier = self._notifier
        async with asyncio.TaskGroup() as group:
            for duty in (
                *(self._turn, self._take_over, self._work, BranchPoller(self._handle).poll),
                *(notifier.post, notifier.sign_off, notifier.mind_file),
            ):
                group.create_task(self._repeat(duty))

    async def _repeat(self, duty: Callable[[], Awaitable[None]]) -> None:
        while True:
            try:
                await duty()
            except (NightcrewError, OSError) as error:
                screen.warn(f"{self._handle.name}: {error}")
                await asyncio.sleep(RECOVER_SECONDS)
            await asyncio.sleep(LOOK_SECONDS)

    async def _turn(self, dead: str | None = None) -> None:
        handle, served = self._handle, self._handle.served
        served.refresh()
        while await handle.write(
            lambda: decide(
                handle.schedule_log.schedules,
                served.mission,
                time.time(),
                handle.me,
                dead,
                served.read_at,
            )
        ):
            pass

    async def _take_over(self) -> None:
        handle = self._handle
        holder = (running := handle.page.running) and running.holder
        if holder and holder != handle.me and not await handle.schedule_log.store.is_alive(holder):
            await self._turn(dead=holder)
        await release_abandoned(handle.schedule_log, handle.served.spec.pool or handle.name)

    async def _work(self) -> None:
        handle = self._handle
        if (window := handle.page.running) is None or window.holder != handle.me:
            return
        if (result := await delegate(handle, window, self._nats)) is None:
            return
        if result.outcome in WELL and result.heard:
            await self._notifier.beat(window, result.outcome)
        detail = clip(result.detail, BODY_BYTES)
        line = Settled(
            *(handle.name, window.key, time.time(), result.outcome, detail, result.spent),
            fingerprint=result.fingerprint,
        )
        await handle.write(lambda: line if window.holder == handle.me else None)
