"""Moves commits between hosts through the object store.

A bundle is a git pack, named for its commit and labelled with the one commit that it builds on.
Following the labels from any commit leads back to the run's base, whose bundle builds on nothing.
"""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import msgspec

from common.base import files
from common.base.home import home
from common.base.threads import blocking
from common.bus import objects
from common.bus.connection import Bus
from common.bus.objects import Lost as Lost
from common.domain.mission.run_spec import Source
from common.domain.mission.task import Change
from common.git.cache import Cache
from common.runtime.transfer import bases

_SOURCE, _BATCH = "-source", "batch-"
# Fewer changes than this are quicker to fetch one by one.
_MANY = 4


class Bundles:
    def __init__(self, bus: Bus, run: str, progress: objects.Progress | None = None) -> None:
        """`progress` hears of downloads that take a while."""
        self.bus, self.run, self._progress = bus, run, progress
        self.cache = Cache(home() / "caches" / run)
        self._fetching = asyncio.Lock()

    async def send(self, commit: str, since: str) -> None:
        if commit == since:
            return
        if await objects.label(self.bus, self.run, commit) is None:
            with self.scratch_file() as pack:
                await blocking(self.cache.pack, commit, since, pack)
                await objects.put(self.bus, self.run, commit, pack, since)
        self.cache.mark_complete(commit)

    async def send_pack(self, commit: str, since: str, pack: IO[bytes]) -> None:
        await objects.put(self.bus, self.run, commit, pack, since)

    async def is_stored(self, commit: str) -> bool:
        label = await objects.label(self.bus, self.run, commit)
        if label == bases.LISTED:
            with suppress(Lost):
                return await bases.are_there(
                    self.bus, await bases.packs_of(self.bus, self.run, commit)
                )
            return False
        return label is not None

    async def send_source(self, source: Source) -> None:
        """The gate runs on a new base before the run spec has that base's tags and history."""
        await objects.put(self.bus, self.run, source.base + _SOURCE, msgspec.json.encode(source))
        self.cache.note_source(source)

    async def fetch(self, commit: str) -> None:
        if self.cache.has(commit):
            return
        async with self._fetching:
            missing: list[tuple[str, str]] = []
            while commit and not self.cache.has(commit):
                since = await objects.label(self.bus, self.run, commit)
                if since is None:
                    raise Lost(f"The bus has lost commit {commit}, or let it expire. Start afresh.")
                missing.append((commit, since))
                commit = "" if since == bases.LISTED else since
            for commit, since in reversed(missing):
                if since in ("", bases.LISTED):
                    await self._fetch_base(commit, listed=bool(since))
                else:
                    await self._download(commit, commit, large=False)

    async def send_batch(self, job: str, changes: Sequence[Change]) -> None:
        """One pack of many changes, for the hosts that will each want most of them."""
        if len(changes) >= _MANY:
            with self.scratch_file() as pack:
                await blocking(self.cache.pack_changes, changes, pack)
                await objects.put(self.bus, self.run, _BATCH + job, pack)

    async def fetch_changes(self, changes: Sequence[Change], batch: str | None) -> None:
        """`batch` may have sent a pack with all of them. The head must have been fetched."""
        missing = [change for change in changes if not self.cache.has(change.commit)]
        if batch and len(missing) >= _MANY and await self._fetch_batch(_BATCH + batch):
            for change in missing:
                self.cache.mark_complete(change.commit)
        for change in missing:
            await self.fetch(change.commit)

    async def _fetch_batch(self, name: str) -> bool:
        async with self._fetching:
            if (info := await objects.describe(self.bus, self.run, name)) is None:
                return False
            # A bus that has lost records can give the same name to another pack.
            if not self.cache.has(mark := _BATCH + info.nuid.encode().hex()):
                await self._download(name, mark, large=False)
        return True

    async def _fetch_base(self, commit: str, *, listed: bool) -> None:
        """Once for each host, however many of its processes and runs want it."""
        while not (held := files.try_lock(self.cache.path / "base.lock")):
            await asyncio.sleep(0.01)
        with held:
            if self.cache.has(commit):
                return
            if await objects.label(self.bus, self.run, commit + _SOURCE) is not None:
                note = await objects.read(self.bus, self.run, commit + _SOURCE)
                self.cache.note_source(msgspec.json.decode(note, type=Source))
            if self.cache.borrow(commit):
                return
            if listed:
                await self._fetch_packs(commit)
            else:
                await self._download(commit, commit, large=True)

    async def _fetch_packs(self, commit: str) -> None:
        kept = []
        for name in await bases.packs_of(self.bus, self.run, commit):
            if not (found := self.cache.borrow_pack(name)):
                with self.scratch_file() as pack:
                    await objects.get(self.bus, bases.OWNER, name, pack, self._progress)
                    found = await blocking(self.cache.keep_pack, name, pack)
            kept.append(found)
        self.cache.note_base(commit, kept)

    async def _download(self, name: str, commit: str, *, large: bool) -> None:
        with self.scratch_file() as pack:
            await objects.get(self.bus, self.run, name, pack, self._progress)
            await blocking(self.cache.unpack, commit, pack, large=large)

    def scratch_file(self) -> IO[bytes]:
        # Unbuffered, because git reads and writes it too, through the same descriptor.
        return tempfile.TemporaryFile(buffering=0, dir=self.cache.path)
