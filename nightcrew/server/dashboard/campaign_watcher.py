"""Keeps a campaign folded for as long as somebody is looking, through one connection."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress

from common.base.threads import blocking
from common.bus.connection import Bus, connect
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus import server
from nightcrew.runs.campaign_record import CampaignRecord, local_id
from nightcrew.runs.lookup import PATIENCE_SECONDS, OpenCampaign, open_campaign, open_store_of
from nightcrew.server.dashboard.campaign_fold import CampaignFold, Census, GaveWay
from nightcrew.server.dashboard.log_sources import InFolder, LogSource, OnBus
from nightcrew.server.dashboard.pull_requests import ForgeAnswers
from nightcrew.server.dashboard.watcher import TICK_SECONDS, Watcher, stop_reading

LOOK_SECONDS = 0.5


class CampaignWatcher(Watcher):
    subject = "This campaign"

    def __init__(self, place: LogSource, turns: asyncio.Semaphore, census: Census | None) -> None:
        """`place` is the campaign's folder, or its id on a shared bus, which has a `census`."""
        super().__init__(place, turns)
        self._census = census
        self.folder = place.folder if isinstance(place, InFolder) else None
        self.forge = ForgeAnswers()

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

    async def close(self) -> None:
        await self.forge.close()
        if self._task:
            await stop_reading(self._task)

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

    async def _look(self) -> None:
        if live := self.place.live():
            # A client would take seconds to believe that the campaign's server has gone.
            self._mark, following = None, asyncio.create_task(self._follow())
            try:
                while self._wanted() and self.place.live() == live:
                    if (await asyncio.wait([following], timeout=TICK_SECONDS))[0]:
                        return following.result()
            finally:
                await stop_reading(following)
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
