"""Where servers meet: a state folder or a bus. It keeps journals, and knows who is alive."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Protocol

from common.base import files
from common.base.errors import NightcrewError
from common.base.home import home
from common.bus import objects, presence
from common.bus.connection import Bus, connect
from common.bus.journal import Journal, Records
from nightcrew.host.file_journal import FileJournal

CHECKPOINT_SECONDS = 30.0
# On a bus it stands where a run's id does. Every one of those ends in a number.
_NAME, _CHECKPOINT = "schedules", "bookmark"


class ScheduleStore(Protocol):
    # This process's name, which no other ever has.
    me: str

    def journal(self, name: str) -> Records:
        """One of many alike is named `kind.which`."""

    async def checkpoint(self) -> bytes:
        """Empty if there is none."""

    async def leave_checkpoint(self, data: bytes) -> None: ...

    async def is_alive(self, server: str) -> bool: ...


def store_of(bus: Bus | None) -> ScheduleStore:
    """A shared bus, or else the state folder. Others do not see this process there."""
    me = uuid.uuid4().hex
    return _OnBus(me, bus) if bus else _InFolder(me)


@asynccontextmanager
async def attending(bus: Bus | None) -> AsyncIterator[ScheduleStore]:
    """Others find this process alive there: on a bus, for as long as its connection lasts."""
    store = store_of(bus)
    if bus:
        await presence.answer_as(bus, store.me)
        yield store
        return
    with files.lock(mark := _folder() / f"{store.me}.lock"):
        try:
            yield store
        finally:
            mark.unlink(missing_ok=True)


@asynccontextmanager
async def open_store(
    nats: str | None, patience: float | None = None
) -> AsyncIterator[ScheduleStore]:
    link = connect(nats, patience=patience) if nats else nullcontext()
    async with link as bus, attending(bus) as store:
        yield store


def _folder() -> Path:
    (folder := home() / _NAME).mkdir(exist_ok=True)
    return folder


class _InFolder:
    def __init__(self, me: str) -> None:
        self.me, self._folder = me, _folder()

    def journal(self, name: str) -> Records:
        return FileJournal(self._folder / f"{name.replace('.', '/')}.jsonl")

    async def checkpoint(self) -> bytes:
        try:
            return (self._folder / _CHECKPOINT).read_bytes()
        except OSError:
            return b""

    async def leave_checkpoint(self, data: bytes) -> None:
        files.replace_with(self._folder / _CHECKPOINT, data)

    async def is_alive(self, server: str) -> bool:
        if held := files.try_lock(mark := self._folder / f"{server}.lock"):
            with held:
                mark.unlink(missing_ok=True)
        return held is None


class _OnBus:
    def __init__(self, me: str, bus: Bus) -> None:
        self.me, self._bus = me, bus

    def journal(self, name: str) -> Records:
        return Journal(self._bus, _NAME, name)

    async def checkpoint(self) -> bytes:
        with suppress(NightcrewError, TimeoutError):
            async with asyncio.timeout(CHECKPOINT_SECONDS):
                return await objects.read(self._bus, _NAME, _CHECKPOINT)
        return b""

    async def leave_checkpoint(self, data: bytes) -> None:
        await objects.put(self._bus, _NAME, _CHECKPOINT, data)

    async def is_alive(self, server: str) -> bool:
        return await presence.is_present(self._bus, server)
