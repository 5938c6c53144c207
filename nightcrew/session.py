"""Starts or resumes a run on a bus, and follows it. `run` and `submit` share this."""

import asyncio
from contextlib import aclosing

from common.bundles import Bundles
from common.bus.connection import Bus
from common.bus.log import Log
from common.errors import NightcrewError
from common.events import Event, Resumed, RunStarted
from common.run.replay import Listener, Replay
from common.run.state import State
from common.threads import blocking
from nightcrew.branch import Branch
from nightcrew.edits import reconcile
from nightcrew.local.folder import RunFolder
from nightcrew.memory import Memory
from nightcrew.project import Project
from nightcrew.views import screen


async def send_base(project: Project, bundles: Bundles) -> None:
    source = project.charter.source
    bundles.cache.cut_history_at(source.shallow)
    with bundles.scratch_file() as pack:
        await blocking(project.repository.pack, project.history, pack)
        await bundles.send_base(source.base, pack)


class Session:
    def __init__(self, bus: Bus, run: str, project: Project, folder: RunFolder) -> None:
        self.log, self.bundles = Log(bus, run), Bundles(bus, run)
        self.branch = Branch(project.repository, folder, project.mission.branch)
        self.replay = Replay()
        # Why the branch is not at the run's head, if it is not.
        self.obstacle: str | None = None
        self._project, self._memory = project, Memory(project.repository)
        self._resumed_at = 0

    async def load(self) -> State | None:
        """The run as it stands, if it exists."""
        state, repository = await self.log.load(), self._project.repository
        if state and not repository.commit(state.base):
            raise NightcrewError(
                f"The run {state.mission.name} began on commit {state.base[:10]}, which "
                f"{repository.root} does not have. Use --fresh to start one for this repository."
            )
        return state

    async def begin(self, before: State | None, *, alone: bool, pilot: int | None) -> None:
        """`before` is the state that the log had, if the run exists."""
        project, events = self._project, list[Event]()
        if before is None:
            self.branch.require_free()
            for notice in project.notices:
                screen.say(notice)
            await send_base(project, self.bundles)
            events.append(RunStarted(project.charter))
        else:
            self.bundles.cache.cut_history_at(before.charter.source.shallow)
            self._memory.learn(before.learned)
            edited, explanations = reconcile(before, project.charter)
            for explanation in explanations:
                screen.say(explanation)
            events += [edited] if edited else []
            await self.log.catch_up(self.replay)
        resumed = Resumed(alone, pilot, self._memory.lessons())
        self._resumed_at = await self.log.steer(*events, resumed)

    async def follow(self, listener: Listener) -> None:
        """Until the run ends or stops, keeping the branch at its head."""
        self.replay.listener, moved = listener, asyncio.Event()
        delivering = asyncio.create_task(self._keep_delivering(moved))
        try:
            async with aclosing(self.log.follow(self.replay.position)) as entries:
                async for sequence, entry in entries:
                    self.replay.feed(sequence, entry)
                    state = self.replay.state
                    if state and self.replay.seen >= self._resumed_at and not state.going:
                        return
                    moved.set()
        finally:
            delivering.cancel()
            await asyncio.gather(delivering, return_exceptions=True)

    async def conclude(self, known: State | None = None) -> State:
        """Read the log to its end, and bring the branch and the lessons up to date with it."""
        if known is None:
            await self.log.catch_up(self.replay)
            self.replay.release()
        state = known or self.replay.state
        assert state
        self.bundles.cache.cut_history_at(state.charter.source.shallow)
        self.obstacle = await self.branch.follow(state, self.bundles)
        self._memory.learn(state.learned)
        return state

    async def _keep_delivering(self, moved: asyncio.Event) -> None:
        delivered, learned = None, 0
        while await moved.wait():
            moved.clear()
            state = self.replay.state
            # Until it has a plan a run may still be refused, and must then leave no branch.
            if not state or not state.board.cards or not state.landings:
                continue
            if state.head != delivered:
                delivered, known = state.head, self.obstacle
                self.obstacle = await self.branch.follow(state, self.bundles)
                if self.obstacle and not known:
                    screen.say(self.obstacle)
            if len(state.learned) > learned:
                learned = len(state.learned)
                self._memory.learn(state.learned)
