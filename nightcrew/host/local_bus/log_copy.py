"""A second copy of a local run's log, from which a store that has lost entries is repaired.

It is synced before the branch moves, so the branch is never ahead of both. A line is an entry's
number, its sequence on the bus, and the entry.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import aclosing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from common.base import files
from common.base.threads import blocking
from common.bus.log import Log
from common.bus.objects import Lost
from common.domain.protocol.events import LogEntry

_SUFFIX = ".log-copy"


class _Line(msgspec.Struct, frozen=True, array_like=True):
    number: int
    sequence: int
    entry: msgspec.Raw


class _Stamped(msgspec.Struct):
    at: float


_decoder = msgspec.json.Decoder(_Line)


class LogCopy:
    def __init__(self, store: Path, log: Log) -> None:
        self._path, self._log = store / f"{log.run}{_SUFFIX}", log
        self._last = _Line(0, 0, msgspec.Raw())
        self._find_end()

    @staticmethod
    def runs_in(store: Path) -> list[str]:
        return [path.stem for path in store.glob(f"*{_SUFFIX}")]

    async def catch_up(self) -> None:
        """Then `add` takes each later entry."""
        async with aclosing(
            self._log.follow(self._last.sequence, await self._log.end())
        ) as entries:
            async for sequence, entry in entries:
                self.add(sequence, entry)

    def add(self, sequence: int, entry: LogEntry) -> None:
        if sequence > self._last.sequence:
            line = _Line(self._last.number + 1, sequence, msgspec.Raw(msgspec.json.encode(entry)))
            with self._path.open("ab") as file:
                file.write(msgspec.json.encode(line) + b"\n")
            self._last = line

    async def sync(self) -> None:
        with self._path.open("ab") as file:
            await blocking(os.fsync, file.fileno())

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)

    async def restore(self, *, thorough: bool) -> int:
        """Write the log anew if it lacks entries, and say how many it lacked.

        To be `thorough` is to read it all, since a large entry is kept in the object store.
        """
        log = self._log
        if not self._last.number:
            return 0
        lacking = self._last.number - await (self._readable() if thorough else log.length())
        if lacking <= 0 and await self._ends_alike():
            return 0
        lines = list(self._lines())
        if len(lines) < self._last.number - lacking and len(lines) < self._last.number:
            # The copy is damaged too, and has less than the log.
            self.remove()
            return 0
        entries = [log.decode(bytes(line.entry)) for line in lines]
        await log.erase()
        data, reports, written = bytearray(), {0: 0}, 0
        for line, entry in zip(lines, entries, strict=True):
            if entry.seen is None:
                stored = entry
                sequence = reports[line.sequence] = await log.append_report(stored)
            else:
                stored = replace(entry, seen=reports[entry.seen])
                sequence = written = await log.decide(stored, written)
            data += msgspec.json.encode((line.number, sequence, stored)) + b"\n"
        files.replace_with(self._path, bytes(data))
        self._find_end()
        return max(lacking, 1)

    def _find_end(self) -> None:
        """What follows the last whole line was being written, and is cut off."""
        with suppress(FileNotFoundError, ValueError), self._path.open("r+b") as file:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                size, end = len(data), data.rfind(b"\n") + 1
                while end:
                    start = data.rfind(b"\n", 0, end - 1) + 1
                    with suppress(msgspec.DecodeError):
                        self._last = _decoder.decode(data[start:end])
                        break
                    end = start
            if end < size:
                file.truncate(end)

    def _lines(self) -> Iterator[_Line]:
        """Up to the first that is damaged."""
        with self._path.open("rb") as file, suppress(msgspec.DecodeError):
            yield from map(_decoder.decode, file)

    async def _readable(self) -> int:
        """How many entries the bus has, of those that were copied."""
        end, found = min(await self._log.end(), self._last.sequence), 0
        with suppress(Lost):
            async with aclosing(self._log.follow(0, end)) as entries:
                async for sequence, _ in entries:
                    found += sequence <= end
        return found

    async def _ends_alike(self) -> bool:
        """They do not if a repair was itself cut short."""
        at = msgspec.json.decode(self._last.entry, type=_Stamped).at
        with suppress(Lost):
            return await self._log.has(self._last.sequence, at)
        return False
