"""Which repositories a campaign has, and the run of each or the reason why it has none.

The names of these records and their fields are a stored format.
"""

from contextlib import suppress
from typing import Literal

import msgspec

from common.base.record import Tagged
from common.bus.connection import LOG, Bus, Overtaken
from common.bus.journal import Journal
from common.domain.state.campaign import SEPARATOR
from nightcrew.host.folder import RunFolder, slug

_JOURNAL = "repositories"

Hold = Literal["pause", "cancel"]


class Listed(Tagged, frozen=True):
    """A command has started or resumed the campaign."""

    name: str
    goal: str
    repositories: tuple[str, ...]
    at: float
    pilot: int | None = None
    # Earlier runs and branches of this name are set aside, as each repository's turn comes.
    fresh: bool = False


class Member(Tagged, frozen=True):
    repository: str
    run: str | None = None
    # Why the repository could not be opened, or its result could not be delivered.
    trouble: str | None = None
    # A schedule's precheck found nothing to do in it.
    idle: bool = False


class Held(Tagged, frozen=True):
    """An order for repositories that wait for their turn. None takes it back."""

    repositories: tuple[str, ...]
    hold: Hold | None


_decoder = msgspec.json.Decoder(Listed | Member | Held)


class CampaignRecord:
    def __init__(self, bus: Bus, campaign: str) -> None:
        self.bus, self.id = bus, campaign
        self.listed = Listed("", "", (), 0.0)
        self.started, self.fresh = 0.0, False
        self.held: dict[str, Hold] = {}
        self._members: dict[str, Member] = {}
        self._journal, self._position = Journal(bus, campaign, _JOURNAL), 0

    def member(self, repository: str) -> Member:
        return self._members.get(repository) or Member(repository)

    def stem_for(self, repository: str) -> str:
        """A run's id adds a number, which counts up whenever the run before was refused."""
        return f"{self.id}{SEPARATOR}{slug(short_name(repository), repository)}"

    async def catch_up(self) -> None:
        known = self._position
        position, records = await self._journal.read(known)
        # Another task of this process may have read them meanwhile.
        if self._position != known:
            return await self.catch_up()
        self._position = position
        for record in records:
            self._apply(_decoder.decode(record))
        return None

    async def append(self, record: Listed | Member | Held) -> None:
        while True:
            await self.catch_up()
            if isinstance(record, Member) and record == self.member(record.repository):
                return None
            with suppress(Overtaken):
                await self._journal.append(msgspec.json.encode(record), self._position)
                return await self.catch_up()

    def _apply(self, record: Listed | Member | Held) -> None:
        match record:
            case Listed():
                self.listed, self.started = record, self.started or record.at
                self.fresh |= record.fresh
                self.held = {name: hold for name, hold in self.held.items() if hold == "cancel"}
            case Member():
                self._members[record.repository] = record
            case Held(repositories, hold):
                for name in repositories:
                    if hold is None:
                        self.held.pop(name, None)
                    elif self.held.get(name) != "cancel":
                        self.held[name] = hold


def local_id(folder: RunFolder) -> str:
    return f"{folder.path.name}-1"


def short_name(repository: str) -> str:
    return repository.rstrip("/").replace(":", "/").rpartition("/")[2].removesuffix(".git")


async def campaigns_on(bus: Bus) -> list[str]:
    subjects = await bus.subjects(LOG, f"nightcrew.log.*.journal.{_JOURNAL}")
    return [subject.split(".")[2] for subject in subjects]
