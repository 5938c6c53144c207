"""Keeps a campaign folded for as long as somebody is looking, through one connection."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress

from common.base.errors import NightcrewError
from common.base.threads import blocking
from common.bus.connection import Bus, connect
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus import server
from nightcrew.runs.campaign_record import CampaignRecord, local_id
from nightcrew.runs.lookup import PATIENCE_SECONDS, OpenCampaign, open_campaign, open_store_of
from nightcrew.server.dashboard.campaign_fold import CampaignFold, Census, GaveWay
from nightcrew.server.dashboard.log_sources import InFolder, LogSource, OnBus
from nightcrew.server.dashboard.pull_requests import ForgeAnswers
from nightcrew.server.dashboard.run_watcher import IDLE_SECONDS, RETRY_SECONDS, TICK_SECONDS

log = logging.getLogger("nightcrew.dashboard.watch")

LOOK_SECONDS = 0.5


class CampaignWatcher:
    def __init__(self, place: LogSource, turns: asyncio.Semaphore, census: Census | None) -> None:
        """`place` is the campaign's folder, or its id on a shared bus, which has a `census`."""
        self.place, self._turns, self._census = place, turns, census
        self.folder = place.folder if isinstance(place, InFolder) else None
        self.trouble: str | None = None
        # Held from reading the runs until the order that rests on them is in their logs.
        self.steering = asyncio.Lock()
        self.forge = ForgeAnswers()
        self._task: asyncio.Task[None] | None = None
        self._asked = 0.0
        self._start_over()

    def _start_over(self) -> None:
        self._fold: CampaignFold | None = None
        self._mark: Hashable = None
        self._keys: dict[str, str] = {}
        self._keyed: Hashable = None

    @property
    def fold(self) -> CampaignFold | None:
        """None until it has been read once."""
        return self._fold if self._fold and self._fold.rows else None

    def key_of(self, run: str | None, status: str) -> str | None:
        """That of the run's page. On this machine, a refused run gives up its folder and page."""
        if not self.folder:
            return run
        return None if status == "refused" else self._keys.get(run or "")

    def want(self) -> None:
        self._asked = time.monotonic()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_up())

    async def close(self) -> None:
        await self.forge.close()
        if self._task:
            await _stop(self._task)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[OpenCampaign]:
        """For one order. Nothing may wait for a browser inside."""
        if isinstance(self.place, OnBus):
            record = CampaignRecord(self.place.log.bus, self.place.name)
            await record.catch_up()
            yield OpenCampaign(record, attended=True)
        else:
            async with open_campaign(self.place.folder) as opened:
                yield opened

    def _wanted(self) -> bool:
        return time.monotonic() - self._asked < IDLE_SECONDS

    async def _keep_up(self) -> None:
        while self._wanted():
            pause = TICK_SECONDS
            try:
                await self._look()
            except (NightcrewError, OSError) as error:
                # Trying a store means holding it, so one that cannot be read is seldom tried.
                self.trouble = str(error)
                pause = RETRY_SECONDS if self.place.claimed() else 5 * RETRY_SECONDS
            except Exception as error:  # One damaged log must not take the other runs down.
                log.warning("cannot read %s: %r", self.place.name, error)
                self._start_over()
                self.trouble, pause = f"This campaign cannot be read: {error!r}", IDLE_SECONDS
            live, until = self.place.live(), time.monotonic() + pause
            while time.monotonic() < until and self.place.live() == live:
                await asyncio.sleep(TICK_SECONDS)
        self._start_over()

    async def _look(self) -> None:
        if live := self.place.live():
            # A client would take seconds to believe that the campaign's server has gone.
            self._mark, following = None, asyncio.create_task(self._follow())
            try:
                while self._wanted() and self.place.live() == live:
                    if (await asyncio.wait([following], timeout=TICK_SECONDS))[0]:
                        return following.result()
            finally:
                await _stop(following)
        elif self.folder and not self.place.claimed() and self.place.mark() != self._mark:
            async with self._turns:
                if not self.place.claimed():
                    await self._read_once(self.folder)
        return None

    async def _read_once(self, folder: RunFolder) -> None:
        with suppress(GaveWay):
            async with open_store_of(folder) as (bus, attended):
                if not attended:
                    record = CampaignRecord(bus, local_id(folder))
                    await self._read(record, Census(bus), False, self.place.claimed)
                    self._mark = self.place.mark()
                # Nothing was written, so the copies of the logs need no update.
                raise GaveWay

    async def _follow(self) -> None:
        if isinstance(self.place, OnBus):
            await self._keep_reading(self.place.log.bus, self.place.name)
        elif address := server.announced(self.place.folder):
            async with connect(address.url, address.token, patience=PATIENCE_SECONDS) as bus:
                await self._keep_reading(bus, local_id(self.place.folder))

    async def _keep_reading(self, bus: Bus, campaign: str) -> None:
        record, census = CampaignRecord(bus, campaign), self._census or Census(bus)
        while True:
            await self._read(record, census, True, lambda: False)
            await asyncio.sleep(LOOK_SECONDS)

    async def _read(
        self, record: CampaignRecord, census: Census, attended: bool, give_way: Callable[[], bool]
    ) -> None:
        await record.catch_up()
        if not record.listed.repositories:
            self._start_over()
            self.trouble = "It has not started. `nightcrew run` starts it."
            return
        # After --fresh, the new runs have the ids of the old ones.
        if self._fold is None or self._fold.record.started != record.started:
            self._fold = CampaignFold(record)
        fold = self._fold
        await self._find_keys(record)
        await fold.catch_up(record, await census.lengths(), attended, give_way)
        self.trouble = None

    async def _find_keys(self, record: CampaignRecord) -> None:
        basis = record.started, tuple(record.member(n).run for n in record.listed.repositories)
        if self.folder and basis != self._keyed:
            self._keys, self._keyed = await blocking(_keys_in, self.folder), basis


def _keys_in(campaign: RunFolder) -> dict[str, str]:
    members = (folder for folder in RunFolder.named(campaign.name) if folder.owner == campaign)
    return {run: folder.key for folder in members if (run := folder.member_id)}


async def _stop(task: "asyncio.Task[None]") -> None:
    # The client can swallow a cancellation that comes together with a message.
    while task.cancel():
        await asyncio.wait([task], timeout=TICK_SECONDS)
    await asyncio.gather(task, return_exceptions=True)
