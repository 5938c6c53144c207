"""One claimed job, with all that its handler may use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from common.base.errors import NightcrewError
from common.bus import request_reply
from common.bus.log import Log
from common.bus.transcript import Transcript
from common.domain.fold.replay import Replay
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change
from common.domain.protocol.events import Call, Event
from common.domain.protocol.jobs import Ticket
from common.domain.protocol.requests import Briefing, Proceed, Reserve, UseTool
from common.domain.protocol.steps import Step
from common.domain.state.state import State
from common.runtime.jobs.process_context import ProcessContext
from common.runtime.jobs.step_limiter import StepPermit
from common.runtime.workspaces.pool import Readiness
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import Sandbox

_POLL_SECONDS = 0.3


class Released(Exception):
    """The job is not this holder's any more. It is parked, withdrawn or with somebody else."""


class Postponed(Exception):
    """The job cannot be finished yet, and goes back on its queue."""


class JobContext:
    def __init__(
        self, process: ProcessContext, ticket: Ticket, briefing: Briefing, run_spec: RunSpec
    ) -> None:
        self.job, self.bus, self.models = briefing.gate or ticket.job, process.bus, process.models
        self.briefing, self.run_spec = briefing, run_spec
        self.transcript = Transcript(process.bus, ticket.run, ticket.job.id)
        # What earlier holders of this job stored.
        self.earlier: list[Step] = []
        # How long a model call that is out may still take, once the job has been cancelled.
        self.grace = 0.0
        self.run, self._resources = ticket.run, process.runs.of(ticket.run)
        self.bundles, self.cache = self._resources.bundles, self._resources.bundles.cache
        self._log, self._replay = Log(process.bus, ticket.run), Replay()
        self.permit, self._sandboxes = StepPermit(process.models.permits), process.sandboxes
        self._reported = self._asked = 0

    @asynccontextmanager
    async def workspace(self, commit: str, readiness: Readiness) -> AsyncIterator[Workspace]:
        """Raises `Unprepared` if the worktree cannot be made ready."""
        await self.fetch(commit)
        sandbox, pool = await self.sandbox(), self._resources.pool
        record = self.transcript.append
        async with pool.workspace(self.run_spec, sandbox, commit, readiness, record) as workspace:
            yield workspace

    async def sandbox(self) -> Sandbox:
        return await self._sandboxes.of(self.run_spec)

    async def fetch(self, commit: str) -> None:
        await self.bundles.fetch(commit)

    async def save(self, workspace: Workspace) -> Change:
        """Store what the worktree holds, where any other process can get it."""
        before = workspace.worktree.commit
        change = await workspace.snapshot(f"{self.run} {self.job.id}")
        if change.commit != before:
            await self.bundles.send(change.commit, change.base)
        return change

    async def report(self, event: Event) -> None:
        self._reported = await self._log.report(event)
        self._resources.reported = max(self._resources.reported, self._reported)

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

    async def reserve(self, call: Call) -> int:
        """Return once the budget has room for the call, with the extra output that it may have."""
        return (await self._ask(Reserve(self.briefing.epoch, call, self._reported))).extra

    async def count_tool_call(self) -> None:
        await self._ask(UseTool(self.briefing.epoch, self.job.id, self.new_key(), self._reported))

    async def _ask(self, ask: Reserve | UseTool) -> Proceed:
        answer = await request_reply.ask(self.bus, self.run, ask)
        if not isinstance(answer, Proceed):
            raise Released
        return answer
