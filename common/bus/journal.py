"""A side record in a run's log, for what is done about the run and never decides its course."""

from contextlib import suppress
from typing import Protocol

from common.bus.connection import LOG, Bus, Overtaken


class Records(Protocol):
    """A journal, wherever it is kept."""

    async def read(self, after: int = 0) -> tuple[int, list[bytes]]: ...

    async def append(self, record: bytes, after: int) -> int: ...


class Journal:
    """Each append names the one before it, so of several writers only one acts on what it read."""

    def __init__(self, bus: Bus, run: str, name: str) -> None:
        self._bus, self._subject = bus, f"nightcrew.log.{run}.journal.{name}"

    async def read(self, after: int = 0) -> tuple[int, list[bytes]]:
        """The position of the last record, and all that come after a position."""
        return await self._bus.read_all(LOG, self._subject, after)

    async def append(self, record: bytes, after: int) -> int:
        """Raises `Overtaken` if `after` is no longer the last position."""
        return await self._bus.append(LOG, self._subject, record, after)


async def add_once(journal: Records, record: bytes) -> None:
    while True:
        position, records = await journal.read()
        with suppress(Overtaken):
            if record not in records:
                await journal.append(record, position)
            return
