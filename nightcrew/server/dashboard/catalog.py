"""All the runs that a dashboard shows."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress

from common.base.home import home
from common.bus import log as logs
from common.bus.connection import Bus, connect
from common.domain.state.campaign import campaign_of
from nightcrew.host.folder import RunFolder
from nightcrew.runs.campaign_record import campaigns_on
from nightcrew.runs.lookup import PATIENCE_SECONDS
from nightcrew.server.dashboard.campaign_fold import Census
from nightcrew.server.dashboard.campaign_watcher import CampaignWatcher
from nightcrew.server.dashboard.log_sources import InFolder, LogSource, OnBus
from nightcrew.server.dashboard.run_watcher import RunWatcher
from nightcrew.server.dashboard.watcher import IDLE_SECONDS

READS_AT_ONCE = 2
# Each watched run of a campaign at rest opens the shared store after every change to it.
MEMBER_IDLE_SECONDS = 10.0


class RunCatalog:
    def __init__(self, bus: Bus | None) -> None:
        """With no bus, the runs of this machine."""
        self.bus, self._census = bus, Census(bus) if bus else None
        self._watches: dict[str, RunWatcher] = {}
        self._campaigns: dict[str, CampaignWatcher] = {}
        self._turns = asyncio.Semaphore(READS_AT_ONCE)

    async def all(self) -> dict[str, RunWatcher | CampaignWatcher]:
        """A campaign, and each of its runs too."""
        found: dict[str, RunWatcher | CampaignWatcher] = {}
        for key, place in (await self._campaign_places()).items():
            if key not in self._campaigns:
                self._campaigns[key] = CampaignWatcher(place, self._turns, self._census)
            found[key] = self._campaigns[key]
        for key, place in (await self._places()).items():
            campaign = _campaign_key(place)
            if key not in self._watches:
                idle = MEMBER_IDLE_SECONDS if campaign and not self.bus else IDLE_SECONDS
                self._watches[key] = RunWatcher(place, self._turns, idle)
            self._watches[key].campaign = campaign if campaign in found else None
            found[key] = self._watches[key]
        return found

    async def find(self, key: str) -> RunWatcher | CampaignWatcher | None:
        known = self._watches.get(key) or self._campaigns.get(key)
        if known and isinstance(known.place, InFolder):
            # With --fresh, a repository's run can join a campaign or leave it.
            moved = isinstance(known, RunWatcher) and known.campaign != _campaign_key(known.place)
            known = None if moved or not known.place.folder.store.exists() else known
        return known or (await self.all()).get(key)

    def campaign_of(self, watch: RunWatcher) -> CampaignWatcher | None:
        return self._campaigns.get(watch.campaign or "")

    async def aclose(self) -> None:
        await asyncio.gather(*(watch.close() for watch in self._watches.values()))
        await asyncio.gather(*(watch.close() for watch in self._campaigns.values()))

    async def _places(self) -> dict[str, LogSource]:
        if self.bus:
            return {run: OnBus(logs.Log(self.bus, run)) for run in await logs.runs(self.bus)}
        return _with_a_store("runs/*/*")

    async def _campaign_places(self) -> dict[str, LogSource]:
        if self.bus:
            return {one: OnBus(logs.Log(self.bus, one)) for one in await campaigns_on(self.bus)}
        return _with_a_store("campaigns/*")


def _with_a_store(pattern: str) -> dict[str, LogSource]:
    places: dict[str, LogSource] = {}
    for folder in map(RunFolder, home().glob(pattern)):
        # A run may be deleted at any moment.
        with suppress(OSError):
            if folder.store.exists():
                places[folder.key] = InFolder(folder, folder.name)
    return places


def _campaign_key(place: LogSource) -> str | None:
    if isinstance(place, OnBus):
        return campaign_of(place.name)
    return owner.key if (owner := place.folder.owner) != place.folder else None


@asynccontextmanager
async def open_catalog(nats: str | None) -> AsyncIterator[RunCatalog]:
    link = nullcontext() if nats is None else connect(nats, patience=PATIENCE_SECONDS)
    async with link as bus, aclosing(RunCatalog(bus)) as catalog:
        yield catalog
