"""Where servers meet: a state folder or a bus. It keeps journals, and knows who is alive."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Protocol

from common import files
from common.bus import presence
from common.bus.connection import Bus, connect
from common.bus.journal import Journal
from common.home import home
from nightcrew.schedule.file_journal import FileJournal


class Records(Protocol):
    async def read(self, after: int = 0) -> tuple[int, list[bytes]]: ...

    async def append(self, record: bytes, after: int) -> int: ...


class Venue(Protocol):
    # This process's name, which no other ever has.
    me: str

    @property
    def bus(self) -> Bus | None: ...

    def journal(self, name: str) -> Records: ...

    async def is_alive(self, server: str) -> bool: ...


@asynccontextmanager
async def open_venue(nats: str | None, patience: float | None = None) -> AsyncIterator[Venue]:
    me = uuid.uuid4().hex
    if nats:
        async with connect(nats, patience=patience) as bus:
            await presence.answer_as(bus, me)
            yield _OnBus(me, bus)
        return
    (folder := home() / "schedules").mkdir(exist_ok=True)
    held = files.lock(mark := folder / f"{me}.lock", wait=True)
    assert held
    with held:
        try:
            yield _InFolder(me, folder)
        finally:
            mark.unlink(missing_ok=True)


class _InFolder:
    bus = None

    def __init__(self, me: str, folder: Path) -> None:
        self.me, self._folder = me, folder

    def journal(self, name: str) -> Records:
        return FileJournal(self._folder / f"{name}.jsonl")

    async def is_alive(self, server: str) -> bool:
        if held := files.lock(mark := self._folder / f"{server}.lock", wait=False):
            with held:
                mark.unlink(missing_ok=True)
        return held is None


class _OnBus:
    def __init__(self, me: str, bus: Bus) -> None:
        self.me, self.bus = me, bus

    def journal(self, name: str) -> Records:
        # Every run's id ends in a number, so none is called this.
        return Journal(self.bus, "schedules", name)

    async def is_alive(self, server: str) -> bool:
        return await presence.is_present(self.bus, server)
