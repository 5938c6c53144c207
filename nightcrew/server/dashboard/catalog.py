"""All the runs that a dashboard shows."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, nullcontext, suppress

from common.base.home import home
from common.bus import log as logs
from common.bus.connection import Bus, connect
from nightcrew.host.folder import RunFolder
from nightcrew.runs.lookup import PATIENCE_SECONDS
from nightcrew.server.dashboard.log_sources import InFolder, LogSource, OnBus
from nightcrew.server.dashboard.run_watcher import RunWatcher

READS_AT_ONCE = 2


class RunCatalog:
    def __init__(self, bus: Bus | None) -> None:
        """With no bus, the runs of this machine."""
        self.bus = bus
        self._watches: dict[str, RunWatcher] = {}
        self._turns = asyncio.Semaphore(READS_AT_ONCE)

    async def all(self) -> dict[str, RunWatcher]:
        for key, place in (places := await self._places()).items():
            if key not in self._watches:
                self._watches[key] = RunWatcher(place, self._turns)
        return {key: self._watches[key] for key in places}

    async def find(self, key: str) -> RunWatcher | None:
        known = self._watches.get(key)
        if known and not (
            isinstance(known.place, InFolder) and not known.place.folder.store.exists()
        ):
            return known
        return (await self.all()).get(key)

    async def aclose(self) -> None:
        await asyncio.gather(*(watch.close() for watch in self._watches.values()))

    async def _places(self) -> dict[str, LogSource]:
        if self.bus:
            return {run: OnBus(logs.Log(self.bus, run)) for run in await logs.runs(self.bus)}
        places: dict[str, LogSource] = {}
        for folder in map(RunFolder, (home() / "runs").glob("*/*")):
            # A run may be deleted at any moment.
            with suppress(OSError):
                if folder.store.exists():
                    places[folder.key] = InFolder(folder, folder.name)
        return places


@asynccontextmanager
async def open_catalog(nats: str | None) -> AsyncIterator[RunCatalog]:
    link = nullcontext() if nats is None else connect(nats, patience=PATIENCE_SECONDS)
    async with link as bus, aclosing(RunCatalog(bus)) as catalog:
        yield catalog
