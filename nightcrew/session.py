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
from nightcrew.base import send_base
from nightcrew.branch import Branch
from nightcrew.edits import reconcile
from nightcrew.housekeeping import is_expired, note_delivery
from nightcrew.local.folder import RunFolder
from nightcrew.memory import Memory
from nightcrew.project import Project, require_channels
from nightcrew.pushing import Pusher, gated
from nightcrew.views import screen


class Session:
    def __init__(
        self, bus: Bus, run: str, project: Project, folder: RunFolder, *, submitted: bool = False
    ) -> None:
        self.submitted = submitted
        self.log, self.bundles = Log(bus, run), Bundles(bus, run)
        self.branch = Branch(project.repository, folder, project.mission.branch)
        self.pusher = Pusher.of(project, folder, submitted=submitted, log=self.log)
        self.replay = Replay()
        # Why the branch is not at the run's head, if it is not.
        self.obstacle: str | None = None
        # The same for the branch on the remote, once the session has concluded.
        self.unpushed: str | None = None
        # The same for the pull requests.
        self.unproposed: str | None = None
        self._project, self._memory = project, Memory(project.repository)
        self._resumed_at = 0
        self.proposer = None
        if spec := project.mission.pull_request:
            from nightcrew.forge.proposer import Proposer

            self.proposer = Proposer(project, spec, folder, submitted=submitted)
        self._account = None
        if project.pooled:
            from nightcrew.schedule.account import Account

            self._account = Account(project.pooled, run, bus if submitted else None)
        self._herald = None
        if project.mission.notify:
            from nightcrew.notify.herald import Herald

            self._herald = Herald(self.log, project.mission.notify)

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
        require_channels(project.mission)
        if self.proposer:
            self.proposer.require_means()
        if before is None:
            self.branch.require_free()
            for notice in project.notices:
                screen.say(notice)
            await send_base(project, self.bundles)
        charter = project.charter
        if self._account:
            charter = await self._account.draw(charter, before)
        if before is None:
            events.append(RunStarted(charter))
        else:
            self.bundles.cache.cut_history_at(before.charter.source.shallow)
            self._memory.learn(before.learned)
            edited, explanations = reconcile(before, charter)
            for explanation in explanations:
                screen.say(explanation)
            events += [edited] if edited else []
            await self.log.catch_up(self.replay)
        resumed = Resumed(alone, pilot, self._memory.lessons())
        self._resumed_at = await self.log.steer(*events, resumed)

    async def follow(self, listener: Listener) -> None:
        """Until the run ends or stops, keeping the branch at its head."""
        self.replay.listener, moved = listener, asyncio.Event()
        beside = [asyncio.create_task(self._keep_delivering(moved))]
        if self._herald:
            beside.append(asyncio.create_task(self._herald.watch(lambda: self.replay.state)))
        try:
            async with aclosing(self.log.follow(self.replay.position)) as entries:
                async for sequence, entry in entries:
                    self.replay.feed(sequence, entry)
                    state = self.replay.state
                    if state and self.replay.seen >= self._resumed_at and not state.going:
                        return
                    moved.set()
                    self.log.keep(self.replay)
        finally:
            for task in beside:
                task.cancel()
            await asyncio.gather(*beside, return_exceptions=True)

    async def conclude(self, known: State | None = None) -> State:
        """Read the log to its end, and bring the branch and the lessons up to date with it."""
        if known is None:
            await self.log.catch_up(self.replay)
            self.replay.release()
        state = known or self.replay.state
        assert state
        if self._account:
            await self._account.settle(state)
        self.bundles.cache.cut_history_at(state.charter.source.shallow)
        self.obstacle = await self.branch.follow(state, self.bundles)
        self._memory.learn(state.learned)
        await self._send_out(state)
        if state.ended and not (self.obstacle or self.unpushed):
            await note_delivery(self.log, state.head)
        await self.tell(state)
        return state

    async def _send_out(self, state: State) -> None:
        proposer = self.proposer if _has_a_result(state) else None
        if self.proposer:
            await self.proposer.recall(self.log)
        if self.proposer and not (proposer or state.going):
            self.unproposed = await self.proposer.withdraw(state, self.log)
            self.obstacle = self.obstacle or self.unproposed
        if proposer and proposer.splits and await is_expired(self.log):
            screen.say("The run's bundles have expired, so its parts are left as they are.")
            proposer = None
        if self.pusher and proposer and not proposer.splits:
            # The proposer pushes, once it has seen that nobody has closed the pull request.
            await self.pusher.rest()
        elif self.pusher:
            self.unpushed = await self.pusher.finish(state)
            if self.pusher.required:
                self.obstacle = self.obstacle or self.unpushed
        if proposer:
            self.unproposed = await proposer.propose(state, self.log, self.bundles)
            self.obstacle = self.obstacle or self.unproposed

    @property
    def unheard(self) -> list[str]:
        """The titles of the notifications that reached nobody."""
        return self._herald.unheard if self._herald else []

    async def tell(self, state: State) -> None:
        """Send the notifications that are due, with what became of the result."""
        if self._herald:
            troubles = dict.fromkeys(filter(None, (self.obstacle, self.unpushed, self.unproposed)))
            links = self.proposer.remarks if self.proposer else []
            await self._herald.conclude(state, [*troubles, *links], held_up=bool(self.obstacle))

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
                heads = gated(state)
                self.obstacle = await self.branch.follow(state, self.bundles)
                if self.obstacle and not known:
                    screen.say(self.obstacle)
                # A head that has landed since is not in the repository yet, and comes next.
                if self.pusher:
                    self.pusher.offer(heads)
            if len(state.learned) > learned:
                learned = len(state.learned)
                self._memory.learn(state.learned)


def _has_a_result(state: State) -> bool:
    refused = state.ended and state.ended.status == "refused"
    return not (state.going or refused) and bool(state.landings) and state.head != state.base
