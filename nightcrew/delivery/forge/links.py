"""A run's pull requests as they were last seen, kept in its log for those who ask no forge."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec

from common.base.record import Record
from common.bus.connection import LOG, Bus, Overtaken
from common.bus.journal import Journal
from common.bus.log import Log

_JOURNAL = "pull-requests"


class Link(Record, frozen=True):
    url: str
    number: int
    branch: str
    state: str


async def read(log: Log) -> list[Link] | None:
    """None if nothing was ever delivered."""
    return _latest((await Journal(log.bus, log.run, _JOURNAL).read())[1])


async def lengths(bus: Bus) -> dict[str, int]:
    """How often each run's pull requests have been recorded."""
    found = (await bus.standing(LOG, f"nightcrew.log.*.journal.{_JOURNAL}")).subjects or {}
    return {subject.split(".")[2]: records for subject, records in found.items()}


async def record(log: Log, links: Sequence[Link], *, complete: bool) -> list[Link]:
    """What the run has now. A delivery that was not `complete` drops none of the earlier ones."""
    journal = Journal(log.bus, log.run, _JOURNAL)
    while True:
        position, records = await journal.read()
        earlier = _latest(records) or []
        now = [*{link.url: link for link in (*(() if complete else earlier), *links)}.values()]
        with suppress(Overtaken):
            if now != earlier:
                await journal.append(msgspec.json.encode(now), position)
            return now


def facts(links: Sequence[Link]) -> list[dict[str, object]]:
    """For the JSON summary."""
    return [*map(msgspec.structs.asdict, links)]


def _latest(records: list[bytes]) -> list[Link] | None:
    return msgspec.json.decode(records[-1], type=list[Link]) if records else None
