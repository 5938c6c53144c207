"""Holds what a person starts or reopens to its mission's budgets for the day and the month."""

import dataclasses
import time
from contextlib import AsyncExitStack, nullcontext
from functools import partial

from msgspec.structs import replace

from common.bus.connection import Bus
from common.domain.mission.mission import Mission
from common.domain.mission.run_spec import Charter
from common.domain.mission.schedule import ScheduleSpec
from common.domain.state.budget import amount
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.host.schedule_store import attending, venue_of
from nightcrew.project.project import Project
from nightcrew.runs.schedules import allowance
from nightcrew.runs.schedules.schedule_log import Clerk
from nightcrew.runs.schedules.schedule_state import Accounted, Book, Charge, Draw, Drawn, Money


class Account:
    def __init__(
        self, spec: ScheduleSpec, run: str, shared: Bus | None, *, stays: bool = True
    ) -> None:
        """With no `shared` bus, the book is the state folder's.

        Unless this process `stays` to settle it, a draw counts in full and no window waits for it.
        """
        self._spec, self._run, self._shared, self._stays = spec, run, shared, stays
        self._stack = AsyncExitStack()
        self._clerk: Clerk | None = None

    async def draw(self, charter: Charter, before: State | None) -> Charter:
        """The charter with no more budget than is left. It does not wait for other runs."""
        clerk, mission, spec = await self._open(), charter.mission, self._spec
        spent, pool = allowance.spent_by(before) if before else None, spec.pool or mission.name
        await release_abandoned(clerk, pool)

        def choose() -> Drawn:
            now, charges = time.time(), _others(clerk.book, pool, self._run, spent)
            reserved = allowance.grant(charges, mission, spec, spent or Money(), now)
            holder, earlier = clerk.venue.me, clerk.book.draws.get(self._run)
            if earlier and not (earlier.charge.settled or self._stays):
                holder = earlier.line.holder
            return Drawn(mission.name, self._run, now, holder, pool, reserved, spent)

        await clerk.write(choose)
        line, others = clerk.book.draws[self._run].line, clerk.book.charges(pool, but=self._run)
        for span in spec.spans():
            unit, standing = (
                allowance.unit_of(span),
                allowance.standing(others, span, spec, line.at),
            )
            most = amount(unit, line.reserved.of(unit))
            screen.say(f"{standing}. This run counts there, and may spend {most} from now on.")
        ceiling = line.reserved.on_top_of(spent or Money())
        return replace(charter, mission=allowance.capped(mission, ceiling))

    async def settle(self, state: State) -> None:
        """Give back what the run has left, unless a fleet may yet spend it."""
        waits = state.stopped and state.stopped.kind == "person"
        await self.close(
            None if self._shared and (state.going or waits) else allowance.spent_by(state)
        )

    async def close(self, spent: Money | None) -> None:
        """With None, all that was drawn goes on counting."""
        async with self._stack:
            clerk = await self._open()

            def choose() -> Accounted | None:
                draw = clerk.book.draws.get(self._run)
                if draw is None or draw.accounted(spent) == draw:
                    return None
                return Accounted(draw.line.mission, self._run, time.time(), spent)

            await clerk.write(choose)
        self._clerk = None

    async def _open(self) -> Clerk:
        if self._clerk is None:
            link = attending(self._shared) if self._stays else nullcontext(venue_of(self._shared))
            venue = await self._stack.enter_async_context(link)
            self._clerk = await Clerk.at(venue)
        return self._clerk


async def release_abandoned(clerk: Clerk, pool: str) -> None:
    """The draw of a command that died counts in full, and no window waits for it any more."""

    def choose(draw: Draw) -> Accounted | None:
        line = draw.line
        still = clerk.book.draws.get(line.run) == draw
        return Accounted(line.mission, line.run, time.time()) if still else None

    for draw in list(clerk.book.draws.values()):
        is_open = draw.charge.pool == pool and not draw.charge.settled
        if is_open and not await clerk.venue.is_alive(draw.line.holder):
            await clerk.write(partial(choose, draw))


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
    return dataclasses.replace(project, charter=replace(project.charter, mission=mission))


def _others(book: Book, pool: str, run: str, spent: Money | None) -> list[Charge]:
    """The pool's charges as they will be once the run has drawn again."""
    earlier = [draw.accounted(spent).charge] if (draw := book.draws.get(run)) else []
    return [*book.charges(pool, but=run), *(c for c in earlier if c.pool == pool)]
