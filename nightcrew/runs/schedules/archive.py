"""The marks of retired windows, kept for ever on disk and never in memory.

They are spread over journals by their hash, so a look-up reads one 4,096th of them.
"""

import hashlib

from common.bus.journal import Records, add_once
from nightcrew.host.schedule_store import ScheduleStore


class Archive:
    def __init__(self, store: ScheduleStore) -> None:
        self._store = store

    async def holds(self, mission: str, mark: str) -> bool:
        journal, record = self._place(mission, mark)
        return record in (await journal.read())[1]

    async def add(self, mission: str, mark: str) -> None:
        await add_once(*self._place(mission, mark))

    def _place(self, mission: str, mark: str) -> tuple[Records, bytes]:
        digest = hashlib.sha256(f"{mission}\0{mark}".encode()).hexdigest()
        return self._store.journal(f"archive.{digest[:3]}"), digest[3:35].encode()
