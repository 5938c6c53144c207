"""Starts or resumes a run on a bus, and follows it. `run` and `submit` share this."""

import asyncio
from contextlib import aclosing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from common.base.background import race
from common.base.errors import NightcrewError
from common.base.text import megabytes
from common.bus.connection import Bus
from common.bus.log import Log
from common.domain.fold.replay import Listener, Replay
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.schedule import ScheduleSpec
from common.domain.protocol.events import Event, Resumed, RunStarted
from common.domain.state.state import State
from common.runtime.transfer.bundles import Bundles
from nightcrew.delivery.delivery import ResultDelivery
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus.log_copy import LogCopy
from nightcrew.project.edits import reconcile
from nightcrew.project.project import Project
from nightcrew.runs.base_upload import cache_base, send_base
from nightcrew.runs.housekeeping import is_expired, note_delivery
from nightcrew.runs.lessons import LessonStore
from nightcrew.runs.resending import resend_lost

if TYPE_CHECKING:
    from nightcrew.runs.schedules.account import Account


class Session:
    def __init__(
        self, bus: Bus, run: str, project: Project, folder: RunFolder, *, submitted: bool = False
    ) -> None:
        self.submitted = submitted
        self.log, self.bundles = Log(bus, run), Bundles(bus, run, _show_download)
        self._copy = None if submitted else LogCopy(folder.store, self.log)
        self.delivery = ResultDelivery(project, folder, self.log, self.bundles, submitted=submitted)
        self.replay = Replay()
        self._project, self._lessons = project, LessonStore(project.repository)
        self._resumed_at = 0
        self._account = project.pooled and self._open_account(project.pooled)

    async def load(self) -> State | None:
        """The run as it stands, if it exists."""
        if state := await self.log.load():
            self.require_base(state)
        return state

    def require_base(self, state: State) -> None:
        if not (repository := self._project.repository).commit(state.base):
            raise NightcrewError(
                f"The run {state.mission.name} began on commit {state.base[:10]}, which "
                f"{repository.root} does not have. Fetch that commit, or use --fresh to start anew."
            )

    async def begin(
        self,
        before: State | None,
        *,
        alone: bool,
        pilot: int | None,
        as_it_is: bool = False,
        campaign_seconds: float = 0.0,
    ) -> None:
        """`before` is the state that the log had, if the run exists.

        `as_it_is` keeps the edits that others have made to its mission.
        """
        project, events = self._project, list[Event]()
        self.delivery.require_means()
        if before is None:
            self.delivery.branch.require_free(project.run_spec.source.base)
            for notice in project.notices:
                screen.say(notice)
            await send_base(project, self.bundles, shared=self.submitted)
        run_spec = project.run_spec
        if before and as_it_is and not self._account:
            run_spec = _as_it_is(before, run_spec)
        if self._account:
            run_spec = await self._account.draw(run_spec, before)
        if before is None:
            events.append(RunStarted(run_spec))
        else:
            self.bundles.cache.cut_history_at(before.run_spec.source.shallow)
            self._lessons.learn(before.learned)
            if undone := await resend_lost(project, before, self.bundles, shared=self.submitted):
                events.append(undone)
            edited, explanations = reconcile(before, run_spec)
            for explanation in explanations:
                screen.say(explanation)
            events += [edited] if edited else []
            await self.log.catch_up(self.replay)
        resumed = Resumed(alone, pilot, self._lessons.lessons(), campaign_seconds)
        self._resumed_at = await self.log.steer(*events, resumed)

    async def join(self, before: State) -> None:
        """Get ready to follow a run that is going, and leave its pilot or its pause alone."""
        self.delivery.require_means()
        self.bundles.cache.cut_history_at(before.run_spec.source.shallow)
        await self.log.catch_up(self.replay)
        await self.log.wake()

    async def follow(self, listener: Listener) -> None:
        """Until the run ends or stops, keeping the branch at its head."""
        self.replay.listener, moved = listener, asyncio.Event()
        watchers = self.delivery.watchers(lambda: self.replay.state)
        await race(self._read(moved), self._keep_delivering(moved), *watchers)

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
        await self._prepare_delivery(state)
        await self.delivery.move_branch(state)
        if self._copy and state.delivered:
            await self._copy.catch_up()
        self._lessons.learn(state.learned)
        await self.delivery.send_out(state, is_expired)
        if state.ended and not (self.delivery.obstacle or self.delivery.unpushed):
            await note_delivery(self.log, state.branch_head)
        await self.delivery.tell(state)
        return state

    def _open_account(self, spec: ScheduleSpec) -> "Account":
        from nightcrew.runs.schedules.account import Account

        return Account(spec, self.log.run, self.log.bus if self.submitted else None)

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
            if state.branch_head != delivered:
                delivered = state.branch_head
                await self.delivery.advance(state, self._prepare_delivery)
            if len(state.learned) > learned:
                learned = len(state.learned)
                self._lessons.learn(state.learned)

    async def _prepare_delivery(self, state: State) -> None:
        if self._copy:
            await self._copy.sync()
        elif state.landings:
            await cache_base(self._project, state.base, self.bundles)


def _as_it_is(state: State, ours: RunSpec) -> RunSpec:
    """The run's own spec. Only the checkout that it came from can change what is carried."""
    known = state.run_spec
    if reconcile(state, replace(ours, source=known.source))[0]:
        screen.say("The run's mission has been edited from elsewhere, and stays so.")
    carry = (ours if ours.source.checkout == known.source.checkout else known).source.carry
    return replace(known, source=replace(ours.source, carry=carry))


async def _show_download(done: int, size: int) -> None:
    screen.say(f"Fetching the result: {megabytes(done, size)}.")
