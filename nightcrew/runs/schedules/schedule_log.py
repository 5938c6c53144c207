"""Keeps the state of the schedules current, and appends only what that state justifies."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import msgspec

from common.base.errors import NightcrewError
from common.bus.connection import Overtaken, Rewound
from nightcrew.host import screen
from nightcrew.host.schedule_store import ScheduleStore
from nightcrew.runs.schedules import checkpoint
from nightcrew.runs.schedules.archive import Archive
from nightcrew.runs.schedules.schedule_state import (
    Line,
    Retired,
    ScheduleState,
    WindowOpened,
    marks,
)

# A checkpoint is left after this many lines, of which a long one counts as several.
CHECKPOINT_LINES, LINE_BYTES = 500, 50_000

_decoder: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)


class ScheduleLog:
    def __init__(self, store: ScheduleStore) -> None:
        self.store, self.schedules = store, ScheduleState()
        self._journal, self._position, self._turn = store.journal("book"), 0, asyncio.Lock()
        self._archive, self._unmarked = Archive(store), 0

    @classmethod
    async def at(cls, store: ScheduleStore) -> Self:
        """With the schedule log as it stands."""
        schedule_log = cls(store)
        if kept := checkpoint.decode(await store.checkpoint()):
            with suppress(Rewound):
                position, records = await schedule_log._journal.read(kept.before)
                if records[:1] == [kept.line]:
                    schedule_log.schedules = kept.schedules()
                    schedule_log._fold(position, records[1:])
        await schedule_log.write(lambda: None)
        return schedule_log

    async def write(self, choose: Callable[[], Line | None]) -> Line | None:
        """`choose` is asked again whenever another server has written first.

        So it is when it would open a window that was retired, which its page then `knows`.
        """
        async with self._turn:
            while True:
                await self._read_on()
                if (line := choose()) is None:
                    return None
                # Whatever was retired before this position is in the archive by now.
                if isinstance(line, WindowOpened) and await self._recalls(line):
                    continue
                if isinstance(line, Retired):
                    await self._put_away(line)
                with suppress(Overtaken):
                    await self._append(msgspec.json.encode(line))
                    return line

    async def _read_on(self) -> None:
        try:
            self._fold(*await self._journal.read(self._position))
        except Rewound:
            screen.warn(
                "the bus has lost records of the schedules. What was spent in those no longer "
                "counts in the day's and the month's budgets."
            )
            self.schedules = ScheduleState()
            self._fold(*await self._journal.read())

    async def _append(self, record: bytes) -> None:
        before = self._position
        self._fold(await self._journal.append(record, before), [record])
        if self._unmarked >= CHECKPOINT_LINES:
            self._unmarked = 0
            with suppress(NightcrewError, OSError):
                await self.store.leave_checkpoint(checkpoint.encode(self.schedules, before, record))

    async def _recalls(self, line: WindowOpened) -> bool:
        page = self.schedules.pages[line.mission]
        for mark in marks(line.key, line.event) if page.retired else ():
            if await self._archive.holds(line.mission, mark):
                page.recalled.append(mark)
                return True
        return False

    async def _put_away(self, line: Retired) -> None:
        window = self.schedules.pages[line.mission].windows[line.key]
        # The clock never goes back to a window, so those need no mark.
        for mark in marks(window.key, window.event) if window.end is None else ():
            await self._archive.add(line.mission, mark)

    def _fold(self, position: int, records: list[bytes]) -> None:
        try:
            lines = [*map(_decoder.decode, records)]
        except msgspec.DecodeError as error:
            raise NightcrewError(
                f"The schedule log cannot be read ({error}). If a newer nightcrew wrote it, "
                "upgrade this one. Otherwise restore it from a backup."
            ) from None
        self._position = position
        self._unmarked += sum(1 + len(record) // LINE_BYTES for record in records)
        for line in lines:
            self.schedules.enter(line)
