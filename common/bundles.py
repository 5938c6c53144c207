"""Moves commits between hosts through the object store.

A bundle is a git pack, named for its commit and labelled with the one commit that it builds on.
Following the labels from any commit leads back to the run's base, whose bundle builds on nothing.
"""

import asyncio
import tempfile
from typing import IO

from common.bus import objects
from common.bus.connection import Bus
from common.errors import NightcrewError
from common.git.cache import Cache
from common.home import home
from common.threads import blocking


class Bundles:
    def __init__(self, bus: Bus, run: str) -> None:
        self._bus, self._run = bus, run
        self.cache = Cache(home() / "caches" / run)
        self._fetching = asyncio.Lock()

    async def send(self, commit: str, since: str) -> None:
        if commit != since and await objects.label(self._bus, self._run, commit) is None:
            with self.scratch_file() as pack:
                await blocking(self.cache.pack, commit, since, pack)
                await objects.put(self._bus, self._run, commit, pack, since)
            self.cache.mark_complete(commit)

    async def send_base(self, commit: str, pack: IO[bytes]) -> None:
        await objects.put(self._bus, self._run, commit, pack)

    async def fetch(self, commit: str) -> None:
        if self.cache.has(commit):
            return
        async with self._fetching:
            missing: list[tuple[str, str]] = []
            while commit and not self.cache.has(commit):
                since = await objects.label(self._bus, self._run, commit)
                if since is None:
                    raise NightcrewError(f"The bus has lost commit {commit}. Start the run afresh.")
                missing.append((commit, since))
                commit = since
            for commit, since in reversed(missing):
                with self.scratch_file() as pack:
                    await objects.get(self._bus, self._run, commit, pack)
                    await blocking(self.cache.unpack, commit, pack, large=not since)

    def scratch_file(self) -> IO[bytes]:
        # Unbuffered, because git reads and writes it too, through the same descriptor.
        return tempfile.TemporaryFile(buffering=0, dir=self.cache.path)
