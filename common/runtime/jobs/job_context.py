"""An assignment: one claimed job, with all that its handler may use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from common.base.errors import NightcrewError
from common.bus import request_reply
from common.bus.log import Log
from common.bus.transcript import Transcript
from common.domain.fold.replay import Replay
from common.domain.mission.run_spec import Charter
from common.domain.mission.task import Change
from common.domain.protocol.events import Call, Event
from common.domain.protocol.jobs import Ticket
from common.domain.protocol.requests import Briefing, LetGo, Reserve, UseTool
from common.domain.protocol.steps import Step
from common.domain.state.state import State
from common.runtime.jobs.process_context import Premises
from common.runtime.jobs.step_limiter import Place
from common.runtime.workspaces.pool import Readiness
from common.runtime.workspaces.workspace import Bench

_POLL_SECONDS = 0.3


class Released(Exception):
    """The job is not this holder's any more. It is parked, withdrawn or with somebody else."""


class Postponed(Exception):
    """The job cannot be finished yet, and goes back on its queue."""


class Assignment:
    def __init__(
        self, premises: Premises, ticket: Ticket, briefing: Briefing, charter: Charter
    ) -> None:
        self.premises, self.job = premises, briefing.gate or ticket.job
        self.briefing, self.charter = briefing, charter
        self.transcript = Transcript(premises.bus, ticket.run, ticket.job.id)
        # What earlier holders of this job stored.
        self.earlier: list[Step] = []
        # How long a model call that is out may still take, once the job has been cancelled.
        self.grace = 0.0
        self.run, self._site = ticket.run, premises.site(ticket.run)
        self.bundles, self.cache = self._site.bundles, self._site.bundles.cache
        self._log, self._replay = Log(premises.bus, ticket.run), Replay()
        self.place = Place(premises.turnstile)
        self._reported = self._asked = 0

    @asynccontextmanager
    async def bench(self, commit: str, readiness: Readiness) -> AsyncIterator[Bench]:
        """Raises `Unprepared` if the worktree cannot be made ready."""
        await self.fetch(commit)
        sandbox, workspace = await self.premises.sandbox(self.charter), self._site.workspace
        record = self.transcript.append
        async with workspace.bench(self.charter, sandbox, commit, readiness, record) as bench:
            yield bench

    async def fetch(self, commit: str) -> None:
        await self.bundles.fetch(commit)

    async def save(self, bench: Bench) -> Change:
        """Store what the worktree holds, where any other process can get it."""
        before = bench.worktree.commit
        change = await bench.snapshot(f"{self.run} {self.job.id}")
        if change.commit != before:
            await self.bundles.send(change.commit, change.base)
        return change

    async def report(self, event: Event) -> None:
        self._reported = await self._log.report(event)
        self._site.reported = max(self._site.reported, self._reported)

    async def state(self) -> State:
        """The run as its scheduler last had it."""
        await self._log.catch_up(self._replay)
        assert self._replay.state
        return self._replay.state

    async def state_once_sound(self) -> State:
        """For a job that was issued while the gate ran on the head, and needs it to have passed."""
        while not (state := await self.state()).sound:
            if state.halt:
                raise NightcrewError("the run halted before the gate had passed on its head")
            await asyncio.sleep(_POLL_SECONDS)
        return state

    def new_key(self) -> str:
        self._asked += 1
        return f"{self.job.id}.{self.briefing.epoch}.{self._asked}"

    async def reserve(self, call: Call) -> None:
        """Return once the budget has room for the call."""
        await self._ask(Reserve(self.briefing.epoch, call, self._reported))

    async def count_tool_call(self) -> None:
        await self._ask(UseTool(self.briefing.epoch, self.job.id, self.new_key(), self._reported))

    async def _ask(self, ask: Reserve | UseTool) -> None:
        if isinstance(await request_reply.ask(self.premises.bus, self.run, ask), LetGo):
            raise Released
