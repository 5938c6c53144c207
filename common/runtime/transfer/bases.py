"""The bases on a shared bus. Runs share their packs, so that each upload holds only what is new.

A run's bundle of its base is then a list of packs. A journal for each commit says which runs have
such a bundle, and what their packs hold.
"""

import uuid
from datetime import UTC, datetime, timedelta
from typing import IO, Annotated

import msgspec

from common.base.record import Record
from common.bus import objects
from common.bus.connection import LOG, Bus
from common.bus.journal import Journal, add_once

# It stands where a run's id does. Every one of those ends in a number.
OWNER = "bases"
# The label of a bundle that is a list of packs.
LISTED = "packs"
# Longer than an upload can take.
_UNCLAIMED = timedelta(days=1)
_JOURNALS = f"nightcrew.log.{OWNER}.journal."

# These name files on every host.
Packs = tuple[Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")], ...]


class StoredBase(Record, frozen=True):
    run: str
    packs: Packs
    # As in the base's `History`.
    commits: tuple[str, ...]
    bare: tuple[str, ...] = ()


async def commits(bus: Bus) -> list[str]:
    return [s.removeprefix(_JOURNALS) for s in await bus.subjects(LOG, f"{_JOURNALS}*")]


async def find(bus: Bus, commit: str) -> StoredBase | None:
    """The latest upload of this base, if all its packs are still there."""
    last = await bus.last(LOG, _JOURNALS + commit)
    stored = msgspec.json.decode(last.data, type=StoredBase) if last and last.data else None
    return stored if stored and await are_there(bus, stored.packs) else None


async def are_there(bus: Bus, packs: Packs) -> bool:
    return all([await objects.describe(bus, OWNER, pack) for pack in packs])


async def upload(bus: Bus, pack: IO[bytes], progress: objects.Progress | None) -> str:
    await objects.put(bus, OWNER, name := uuid.uuid4().hex, pack, progress=progress)
    return name


async def register(bus: Bus, commit: str, stored: StoredBase) -> None:
    await objects.put(bus, stored.run, commit, msgspec.json.encode(stored.packs), LISTED)
    await add_once(Journal(bus, OWNER, commit), msgspec.json.encode(stored))


async def packs_of(bus: Bus, run: str, commit: str) -> Packs:
    packs: Packs = msgspec.json.decode(await objects.read(bus, run, commit), type=Packs)
    return packs


async def sweep(bus: Bus) -> None:
    """Remove the packs that only expired runs have listed."""
    used, unused = set[str](), set[str]()
    for commit in await commits(bus):
        position, records = await Journal(bus, OWNER, commit).read()
        uses = [msgspec.json.decode(record, type=StoredBase) for record in records]
        alive = [use for use in uses if await objects.describe(bus, use.run, commit)]
        used.update(pack for use in alive for pack in use.packs)
        unused.update(pack for use in uses for pack in use.packs)
        if not alive:
            await bus.purge(LOG, _JOURNALS + commit, up_to=position)
    for pack in set(await objects.names(bus, OWNER)) - used:
        info = await objects.describe(bus, OWNER, pack)
        if pack in unused or (info and info.mtime and datetime.now(UTC) - info.mtime > _UNCLAIMED):
            await objects.remove(bus, OWNER, pack)
