"""A campaign's runs as last read. A run is folded again only when its log has grown."""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from common.bus import log as logs
from common.bus.connection import Bus
from common.domain.fold.replay import Replay
from common.domain.state.campaign import campaign_of
from common.domain.state.state import State
from nightcrew.delivery.forge import links
from nightcrew.runs.campaign_record import CampaignRecord
from nightcrew.runs.campaigns.standing import facts_for
from nightcrew.views.text.campaign import Facts

RECOUNT_SECONDS = 0.4


class Lengths(NamedTuple):
    """Both by run."""

    entries: Mapping[str, int]
    # A delivery records its pull requests beside the log.
    deliveries: Mapping[str, int]


class Census:
    """Counts the logs of a bus once for all the campaigns on it."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._until, self._found = bus, 0.0, Lengths({}, {})

    async def lengths(self) -> Lengths:
        if time.monotonic() >= self._until:
            self._found = Lengths(await logs.lengths(self._bus), await links.lengths(self._bus))
            self._until = time.monotonic() + RECOUNT_SECONDS
        return self._found


class GaveWay(Exception):
    """A read was left unfinished. The next one goes on from there."""


@dataclass(slots=True)
class _Run:
    length: int
    replay: Replay


class CampaignFold:
    def __init__(self, record: CampaignRecord) -> None:
        self.record, self.attended = record, False
        # The JSON summary of each listed repository, in the order of the list.
        self.rows: list[Facts] = []
        self._runs: dict[str, _Run] = {}
        self._facts: dict[str, tuple[Hashable, dict[str, Any]]] = {}

    def state_of(self, repository: str) -> State | None:
        run = self._runs.get(self.record.member(repository).run or "")
        return run.replay.state if run else None

    def states(self) -> list[State]:
        """Also of runs that are no longer listed, whose spending still counts."""
        return [run.replay.state for run in self._runs.values() if run.replay.state]

    def latest(self) -> State | None:
        """The run that was active last, and so has the newest version of the mission."""
        return max(self.states(), key=lambda state: state.now, default=None)

    async def catch_up(
        self, record: CampaignRecord, lengths: Lengths, attended: bool, give_way: Callable[[], bool]
    ) -> None:
        for run, length in lengths.entries.items():
            if campaign_of(run) == record.id:
                if give_way():
                    raise GaveWay
                await self._fold(logs.Log(record.bus, run), length, attended)
        self.record, rows = record, []
        for name in record.listed.repositories:
            if give_way():
                raise GaveWay
            member = record.member(name)
            known = self._runs.get(member.run or "")
            basis = (
                (member, record.held.get(name), attended, lengths.deliveries.get(member.run or "")),
                known and (known.length, known.replay.seen),
            )
            if name not in self._facts or self._facts[name][0] != basis:
                facts = await facts_for(record, name, self.state_of(name), attended)
                self._facts[name] = basis, facts
            rows.append(self._facts[name][1])
        self.rows, self.attended = rows, attended

    async def _fold(self, log: logs.Log, length: int, attended: bool) -> None:
        known = self._runs.get(log.run)
        if known and known.length == length:
            # No scheduler has taken these reports up since the last look.
            if known.replay.holding:
                known.replay.release()
            return
        # A fold that has shown reports early cannot be fed any further.
        goes_on = known and known.length < length and known.replay.unsaved is not None
        replay = known.replay if known and goes_on else Replay()
        await log.catch_up(replay)
        if replay.holding and not (attended and replay.state and replay.state.going):
            replay.release()
        self._runs[log.run] = _Run(length, replay)
