"""Keeps this process's copy of the book current, and writes in it only what that copy justifies."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from common.bus.connection import Overtaken
from common.errors import NightcrewError
from nightcrew.schedule.book import Book, Line
from nightcrew.schedule.venue import Venue

_decoder: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)


class Clerk:
    def __init__(self, venue: Venue) -> None:
        self.venue, self.book = venue, Book()
        self._journal, self._position, self._turn = venue.journal("book"), 0, asyncio.Lock()

    async def catch_up(self) -> None:
        await self.write(lambda: None)

    async def write(self, choose: Callable[[], Line | None]) -> Line | None:
        """`choose` is asked again whenever another server has written first."""
        async with self._turn:
            while True:
                await self._read()
                if (line := choose()) is None:
                    return None
                with suppress(Overtaken):
                    data = msgspec.json.encode(line)
                    self._position = await self._journal.append(data, self._position)
                    self.book.enter(line)
                    return line

    async def _read(self) -> None:
        position, records = await self._journal.read(self._position)
        try:
            lines = [*map(_decoder.decode, records)]
        except msgspec.DecodeError as error:
            raise NightcrewError(
                f"The book of windows cannot be read ({error}). If a newer nightcrew wrote it, "
                "upgrade this one. Otherwise restore it from a backup."
            ) from None
        self._position = position
        for line in lines:
            self.book.enter(line)
