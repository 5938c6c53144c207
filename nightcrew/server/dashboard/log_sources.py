"""The two places where a run's log can be: a folder on this machine, or a shared bus."""

from collections.abc import AsyncIterator, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from common.bus.connection import LOG, BusDown, connect
from common.bus.log import Log, runs
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus import server
from nightcrew.runs.lookup import PATIENCE_SECONDS, OpenRun, open_folder


@dataclass(frozen=True, slots=True)
class InFolder:
    folder: RunFolder
    name: str

    def open(self) -> AbstractAsyncContextManager[OpenRun]:
        """By whatever means. This may take the run's store."""
        return open_folder(self.folder)

    @asynccontextmanager
    async def attach(self) -> AsyncIterator[OpenRun]:
        """Through what is live. This never takes the store."""
        if address := server.announced(self.folder):
            async with connect(address.url, address.token, patience=PATIENCE_SECONDS) as bus:
                for run in [own] if (own := self.folder.member_id) else await runs(bus):
                    yield OpenRun(Log(bus, run), attended=True, folder=self.folder)
                    return
        raise BusDown(f"The run {self.name} has just stopped.")

    def claimed(self) -> bool:
        """Whether the log is in the hands of the run itself, or is about to be."""
        return self.folder.is_claimed()

    def live(self) -> Hashable:
        """What can be followed, if anything. It changes when that has gone."""
        address = server.announced(self.folder)
        return address if address and self.claimed() else None

    def mark(self) -> Hashable:
        """Changes with the log, as every append grows one of its files. It takes no lock."""
        blocks = self.folder.store.glob(f"jetstream/*/streams/{LOG}/msgs/*.blk")
        return frozenset((s.st_ino, s.st_size, s.st_mtime_ns) for s in (b.stat() for b in blocks))


@dataclass(frozen=True, slots=True)
class OnBus:
    log: Log

    @property
    def name(self) -> str:
        return self.log.run

    @asynccontextmanager
    async def open(self) -> AsyncIterator[OpenRun]:
        yield OpenRun(self.log, attended=True)

    attach = open

    def claimed(self) -> bool:
        return True

    def live(self) -> Hashable:
        return True

    def mark(self) -> Hashable:
        return None


LogSource = InFolder | OnBus
