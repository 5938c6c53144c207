"""Signs the commits of a part. Its trees stay those that passed the gate.

A signature differs each time that it is made. So the commits go into the run's log, and every later
command, on any host, delivers those.
"""

from contextlib import suppress
from dataclasses import replace

import msgspec

from common.base.errors import NightcrewError
from common.base.threads import blocking
from common.bus.connection import Overtaken
from common.bus.journal import Journal
from common.git.cache import Cache
from common.git.repository import Repository
from nightcrew.delivery import rewriting
from nightcrew.delivery.forge.splitting import Part

# The most commits in one record, which must fit in a message on the bus.
_BATCH = 50


class PartSigner:
    def __init__(self, repository: Repository, cache: Cache, journal: Journal, base: str) -> None:
        self._repository, self._cache, self._journal, self._base = repository, cache, journal, base
        # The id of the signed commit for each unsigned one, as far as the journal was read.
        self._signed: dict[str, str] = {}
        self._position = 0

    async def signed(self, part: Part) -> Part:
        chain, objects = [*part.commits.values()], self._cache.objects
        while True:
            position, records = await self._journal.read(self._position)
            await blocking(self._take_in, records)
            self._position = max(position, self._position)
            done = next((n for n, one in enumerate(chain) if one not in self._signed), len(chain))
            if done == len(chain):
                break
            parent = self._signed[chain[done - 1]] if done else self._base
            record = await blocking(self._sign, chain[done : done + _BATCH], parent)
            # If another follower of the run was first, its commits count.
            with suppress(Overtaken):
                await self._journal.append(record, self._position)
        if objects.tree_of(head := self._signed[part.head]) != objects.tree_of(part.head):
            raise NightcrewError(f"The log's commit {head} has a tree that did not pass the gate.")
        commits = {gated: self._signed[own] for gated, own in part.commits.items()}
        return replace(part, head=head, commits=commits)

    def _take_in(self, records: list[bytes]) -> None:
        for record in records:
            for commit, text in msgspec.json.decode(record, type=dict[str, bytes]).items():
                self._signed[commit] = self._cache.objects.write("commit", text).hex()

    def _sign(self, chain: list[str], parent: str) -> bytes:
        cache, made = self._cache, {}
        for commit in chain:
            text = rewriting.with_parent(cache.objects.read(bytes.fromhex(commit)), parent)
            parent = rewriting.signed(self._repository, text, cache.path / "objects")
            made[commit] = cache.objects.read(bytes.fromhex(parent))
        return msgspec.json.encode(made)
