"""Holds what a person starts or reopens to its mission's budgets for the day and the month."""

import dataclasses
import time
from contextlib import AsyncExitStack, nullcontext
from functools import partial

from msgspec.structs import replace

from common.bus.connection import Bus
from common.domain.mission.mission import Mission
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.schedule import ScheduleSpec
from common.domain.state.budget import amount
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.host.schedule_store import attending, store_of
from nightcrew.project.project import Project
from nightcrew.runs.schedules import allowance
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.runs.schedules.schedule_state import (
    Accounted,
    Charge,
    Draw,
    Drawn,
    Money,
    ScheduleState,
)


class Account:
    def __init__(
        self, spec: ScheduleSpec, run: str, shared: Bus | None, *, stays: bool = True
    ) -> None:
        """With no `shared` bus, the schedule log is the state folder's.

        Unless this process `stays` to settle it, a draw counts in full and no window waits for it.
        """
        self._spec, self._run, self._shared, self._stays = spec, run, shared, stays
        self._stack = AsyncExitStack()
        self._schedule_log: ScheduleLog | None = None

    async def draw(self, run_spec: RunSpec, before: State | None) -> RunSpec:
        """The run spec with no more budget than is left. It does not wait for other runs."""
        spent = allowance.spent_by(before) if before else None
        return replace(run_spec, mission=await self.draw_for(run_spec.mission, spent))

    async def draw_for(self, mission: Mission, spent: Money | None) -> Mission:
        schedule_log, spec = await self._open(), self._spec
        pool = spec.pool or mission.name
        await release_abandoned(schedule_log, pool)

        def choose() -> Drawn:
            now, charges = time.time(), _others(schedule_log.schedules, pool, self._run, spent)
            reserved = allowance.grant(charges, mission, spec, spent or Money(), now)
            holder, earlier = schedule_log.store.me, schedule_log.schedules.draws.get(self._run)
            if earlier and not (earlier.charge.settled or self._stays):
                holder = earlier.line.holder
            return Drawn(mission.name, self._run, now, holder, pool, reserved, spent)

        await schedule_log.write(choose)
        line = schedule_log.schedules.draws[self._run].line
        others = schedule_log.schedules.charges(pool, but=self._run)
        for span in spec.spans():
            unit = allowance.unit_of(span)
            standing = allowance.standing(others, span, spec, line.at)
            most = amount(unit, line.reserved.of(unit))
            screen.say(f"{standing}. This run counts there, and may spend {most} from now on.")
        ceiling = line.reserved.on_top_of(spent or Money())
        return allowance.capped(mission, ceiling)

    async def settle(self, state: State) -> None:
        """Give back what the run has left, unless a fleet may yet spend it."""
        waits = state.stopped and state.stopped.kind == "person"
        await self.close(
            None if self._shared and (state.going or waits) else allowance.spent_by(state)
        )

    async def close(self, spent: Money | None) -> None:
        """With None, all that was drawn goes on counting."""
        async with self._stack:
            schedule_log = await self._open()

            def choose() -> Accounted | None:
                draw = schedule_log.schedules.draws.get(self._run)
                if draw is None or draw.accounted(spent) == draw:
                    return None
                return Accounted(draw.line.mission, self._run, time.time(), spent)

            await schedule_log.write(choose)
        self._schedule_log = None

    async def _open(self) -> ScheduleLog:
        if self._schedule_log is None:
            link = attending(self._shared) if self._stays else nullcontext(store_of(self._shared))
            store = await self._stack.enter_async_context(link)
            self._schedule_log = await ScheduleLog.at(store)
        return self._schedule_log


async def release_abandoned(schedule_log: ScheduleLog, pool: str) -> None:
    """The draw of a command that died counts in full, and no window waits for it any more."""

    def choose(draw: Draw) -> Accounted | None:
        line = draw.line
        still = schedule_log.schedules.draws.get(line.run) == draw
        return Accounted(line.mission, line.run, time.time()) if still else None

    for draw in list(schedule_log.schedules.draws.values()):
        is_open = draw.charge.pool == pool and not draw.charge.settled
        if is_open and not await schedule_log.store.is_alive(draw.line.holder):
            await schedule_log.write(partial(choose, draw))


def as_drawn(project: Project, running: Mission) -> Project:
    """An edit in mid-run raises no ceiling that the day or the month has set."""
    if not running.model_labels():
        return project
    units = {allowance.unit_of(span) for span in project.pooled.spans()} if project.pooled else ()
    ceiling = Money(**{unit: getattr(running.budget, unit) for unit in units})
    if (mission := allowance.capped(project.mission, ceiling)) != project.mission:
        screen.say(
            "The run keeps the budget that the schedule's day or month allowed it. "
            "`nightcrew run` or `submit` asks for more."
        )
    return dataclasses.replace(project, run_spec=replace(project.run_spec, mission=mission))


def _others(schedules: ScheduleState, pool: str, run: str, spent: Money | None) -> list[Charge]:
    """The pool's charges as they will be once the run has drawn again."""
    earlier = [draw.accounted(spent).charge] if (draw := schedules.draws.get(run)) else []
    return [*schedules.charges(pool, but=run), *(c for c in earlier if c.pool == pool)]
