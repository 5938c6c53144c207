"""Keeps the runs of a campaign under one budget, whichever planners schedule them.

A scheduler decides with what the others have taken, and records what it takes in their journal
before its decision enters the log. So the journal never has less than the logs.
"""

import asyncio
from collections.abc import Callable
from weakref import WeakValueDictionary

from common.bus.connection import Bus, Overtaken
from common.bus.shared_journal import SharedJournal
from common.domain.fold.replay import Replay
from common.domain.protocol.events import CallGranted, LogEntry, ToolGranted
from common.domain.state.budget import broken
from common.domain.state.campaign import campaign_of
from common.domain.state.state import State
from planner.rules import sharing

_open: "WeakValueDictionary[tuple[Bus, str], Campaign]" = WeakValueDictionary()


class BudgetTaken(Exception):
    """Another planner has just granted what this turn granted. The turn must be thrown away."""


class Campaign:
    """The schedulers of one process take turns, so only another process can come between."""

    def __init__(self, bus: Bus, campaign: str) -> None:
        self._journal, self._turn = SharedJournal(bus, campaign), asyncio.Lock()

    @classmethod
    def of(cls, bus: Bus, run: str) -> "Campaign | None":
        campaign = campaign_of(run)
        return _open.setdefault((bus, campaign), cls(bus, campaign)) if campaign else None

    async def inform(self, run: str, state: State) -> None:
        async with self._turn:
            await self._read(run, state)

    async def take_turn(self, run: str, replay: Replay, turn: Callable[[], LogEntry]) -> LogEntry:
        async with self._turn:
            await self._read(run, replay.state)
            entry, state = turn(), replay.state
            assert state
            while record := next(
                sharing.news(self._journal.shared, run, state, replay.written), None
            ):
                try:
                    await self._journal.append(record)
                except Overtaken:
                    await self._read(run, state)
                    grants = any(isinstance(e, CallGranted | ToolGranted) for e in entry.events)
                    if grants and broken(state.mission.budget, state.taken_in_all):
                        raise BudgetTaken from None
            return entry

    async def _read(self, run: str, state: State | None) -> None:
        await self._journal.catch_up()
        if state:
            state.elsewhere = self._journal.shared.apart_from(run)
