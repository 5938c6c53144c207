"""Starts or resumes a run on a bus, and follows it. `run` and `submit` share this."""

import asyncio
import time
from contextlib import aclosing
from typing import TYPE_CHECKING

from common.base.background import race
from common.base.errors import NightcrewError
from common.base.text import megabytes
from common.base.threads import blocking
from common.bus.connection import Bus
from common.bus.log import Log
from common.domain.fold.replay import Listener, Replay
from common.domain.mission.schedule import ScheduleSpec
from common.domain.protocol.events import Event, Resumed, RunStarted
from common.domain.state.state import State
from common.runtime.transfer.bundles import Bundles
from nightcrew.delivery.branch import Branch
from nightcrew.delivery.pushing import Pusher
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus.log_copy import LogCopy
from nightcrew.project.edits import reconcile
from nightcrew.project.project import Project, require_channels
from nightcrew.runs.base_upload import cache_base, send_base
from nightcrew.runs.housekeeping import is_expired, note_delivery
from nightcrew.runs.lessons import LessonStore
from nightcrew.runs.resending import mend
from nightcrew.views.text.waiting import waiting

if TYPE_CHECKING:
    from nightcrew.runs.schedules.account import Account

# A run that gets no further says why after this long, and again whenever the wait has doubled.
SILENT_SECONDS = 60.0


class Session:
    def __init__(
        self, bus: Bus, run: str, project: Project, folder: RunFolder, *, submitted: bool = False
    ) -> None:
        self.submitted = submitted
        self.log, self.bundles = Log(bus, run), Bundles(bus, run, _show_download)
        self._copy = None if submitted else LogCopy(folder.store, self.log)
        self.branch = Branch(project.repository, folder, project.mission.branch)
        self.pusher = Pusher.of(project, folder, submitted=submitted, log=self.log)
        self.replay = Replay()
        # Why the branch is not at the run's head, if it is not.
        self.obstacle: str | None = None
        # The same for the branch on the remote, once the session has concluded.
        self.unpushed: str | None = None
        # The same for the pull requests.
        self.unproposed: str | None = None
        self._project, self._memory = project, LessonStore(project.repository)
        self._resumed_at = 0
        self.proposer = None
        if spec := project.mission.pull_request:
            from nightcrew.delivery.forge.proposer import Proposer

            self.proposer = Proposer(project, spec, folder, submitted=submitted)
        self._account = project.pooled and self._open_account(project.pooled)
        self._notifier = None
        if project.mission.notify:
            from nightcrew.delivery.notify.run_notifier import RunNotifier

            self._notifier = RunNotifier(self.log, project.mission.notify)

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
            self.branch.require_free(project.run_spec.source.base)
            for notice in project.notices:
                screen.say(notice)
            await send_base(project, self.bundles, shared=self.submitted)
        run_spec = project.run_spec
        if self._account:
            run_spec = await self._account.draw(run_spec, before)
        if before is None:
            events.append(RunStarted(run_spec))
        else:
            self.bundles.cache.cut_history_at(before.run_spec.source.shallow)
            self._memory.learn(before.learned)
            if undone := await mend(project, before, self.bundles, shared=self.submitted):
                events.append(undone)
            edited, explanations = reconcile(before, run_spec)
            for explanation in explanations:
                screen.say(explanation)
            events += [edited] if edited else []
            await self.log.catch_up(self.replay)
        resumed = Resumed(alone, pilot, self._memory.lessons())
        self._resumed_at = await self.log.steer(*events, resumed)

    async def follow(self, listener: Listener) -> None:
        """Until the run ends or stops, keeping the branch at its head."""
        self.replay.listener, moved = listener, asyncio.Event()
        beside = [self._keep_delivering(moved), self._tell_of_waits()]
        if self._notifier:
            beside.append(self._notifier.watch(lambda: self.replay.state))
        await race(self._read(moved), *beside)

    async def _read(self, moved: asyncio.Event) -> None:
        if self._is_at_rest():
            return
        if self._copy:
            await self._copy.catch_up()
        async with aclosing(self.log.follow(self.replay.position)) as entries:
            async for sequence, entry in entries:
                if self._copy:
                    self._copy.add(sequence, entry)
                self.replay.feed(sequence, entry)
                if self._is_at_rest():
                    return
                moved.set()
                self.log.keep(self.replay)

    def _is_at_rest(self) -> bool:
        state = self.replay.state
        return bool(state and self.replay.seen >= self._resumed_at and not state.going)

    async def rejoin(self) -> None:
        """To follow again a run that an order has set going since it was concluded."""
        self._resumed_at, self.replay = self.replay.seen, Replay()
        await self.log.catch_up(self.replay)

    async def _tell_of_waits(self) -> None:
        since, patience = 0.0, SILENT_SECONDS
        while True:
            await asyncio.sleep(1)
            if state := self.replay.state:
                if state.progressed != since:
                    since, patience = state.progressed, SILENT_SECONDS
                if time.time() - since > patience and (words := waiting(state, time.time())):
                    screen.say(words)
                    patience = 2 * (time.time() - since)

    async def conclude(self, known: State | None = None) -> State:
        """Read the log to its end, and bring the branch and the lessons up to date with it."""
        if known is None:
            await self.log.catch_up(self.replay)
            self.replay.release()
        state = known or self.replay.state
        assert state
        # A `reload` may have given the run a model, and drawn for it.
        if account := self._account or (
            state.run_spec.pool and self._open_account(state.run_spec.pool)
        ):
            await account.settle(state)
        if self._copy:
            await self._copy.catch_up()
        self.bundles.cache.cut_history_at(state.run_spec.source.shallow)
        self.obstacle = await self._move_branch(state)
        await self.branch.keep_replaced(state, self.bundles)
        self._memory.learn(state.learned)
        await self._send_out(state)
        if state.ended and not (self.obstacle or self.unpushed):
            await note_delivery(self.log, state.branch_head)
        await self.tell(state)
        return state

    def _open_account(self, spec: ScheduleSpec) -> "Account":
        from nightcrew.runs.schedules.account import Account

        return Account(spec, self.log.run, self.log.bus if self.submitted else None)

    async def _send_out(self, state: State) -> None:
        proposer = self.proposer if _has_a_result(state) else None
        if self.proposer:
            await self.proposer.recall(self.log)
        if self.proposer and not (proposer or state.going or state.rewrites.rebase):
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
        return self._notifier.unheard if self._notifier else []

    async def tell(self, state: State) -> None:
        """Send the notifications that are due, with what became of the result."""
        if self._notifier:
            troubles = dict.fromkeys(filter(None, (self.obstacle, self.unpushed, self.unproposed)))
            links = self.proposer.remarks if self.proposer else []
            await self._notifier.conclude(state, [*troubles, *links], held_up=bool(self.obstacle))

    async def _keep_delivering(self, moved: asyncio.Event) -> None:
        delivered, learned = None, 0
        while await moved.wait():
            moved.clear()
            state = self.replay.state
            # Until it has a plan a run may still be refused, and must then leave no branch.
            if not state or not state.tasks.rows or not state.landings:
                continue
            # An order that was given before this command began may not be folded yet.
            if self.replay.seen < self._resumed_at:
                continue
            if (heads := state.branch_heads)[-1] != delivered:
                delivered = heads[-1]
                await self._deliver(state, heads)
            if len(state.learned) > learned:
                learned = len(state.learned)
                self._memory.learn(state.learned)

    async def _move_branch(self, state: State) -> str | None:
        if self._copy:
            await self._copy.sync()
        elif state.landings:
            await cache_base(self._project, state.base, self.bundles)
        return await self.branch.follow(state, self.bundles)

    async def _deliver(self, state: State, heads: list[str]) -> None:
        known = self.obstacle
        try:
            self.obstacle = await self._move_branch(state)
        except (NightcrewError, OSError) as error:
            self.obstacle = f"The branch {self.branch.name} could not be moved: {error}"
        if self.obstacle and self.submitted and await self._is_outrun():
            self.obstacle = known
        if self.obstacle and not known:
            screen.say(self.obstacle)
        # A head that has landed since is not in the repository yet, and comes next.
        if self.pusher:
            self.pusher.offer(heads)

    async def _is_outrun(self) -> bool:
        """Whether another follower has moved the branch to a head that this one had yet to see."""
        state, repository = await self.log.load(), self._project.repository
        current = await blocking(repository.branch, self.branch.name)
        return bool(state and current == state.branch_head)


def _has_a_result(state: State) -> bool:
    refused = state.ended and state.ended.status == "refused"
    unfinished = state.going or refused or state.rewrites.rebase
    return not unfinished and bool(state.landings) and state.head != state.base


async def _show_download(done: int, size: int) -> None:
    screen.say(f"Fetching the result: {megabytes(done, size)}.")
