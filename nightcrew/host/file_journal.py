"""A journal in a file, for servers that share a state folder."""

import asyncio
import os
from pathlib import Path

from common.base import files
from common.bus.connection import Overtaken


class FileJournal:
    """A record is a line, and a position is an offset. A line that was cut short is no record."""

    def __init__(self, path: Path) -> None:
        self._path = path

    async def read(self, after: int = 0) -> tuple[int, list[bytes]]:
        try:
            with self._path.open("rb") as file:
                file.seek(after)
                lines = file.read().split(b"\n")[:-1]
        except FileNotFoundError:
            return after, []
        return after + sum(len(line) + 1 for line in lines), lines

    async def append(self, record: bytes, after: int) -> int:
        self._path.parent.mkdir(exist_ok=True)
        while not (file := files.try_lock(self._path)):
            await asyncio.sleep(0.005)
        with file:
            # The lock is opened by the umask, and events may be private.
            os.fchmod(file.fileno(), 0o600)
            if (await self.read(after))[1]:
                raise Overtaken
            file.truncate(after)
            file.write(record + b"\n")
            file.flush()
            os.fsync(file.fileno())
        return after + len(record) + 1
