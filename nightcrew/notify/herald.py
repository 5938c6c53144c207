"""Tends a run's outbox for whoever follows the run. Nothing that goes wrong here stops the run."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from common.bus.journal import Journal
from common.bus.log import Log
from common.errors import NightcrewError
from common.mission import Channel
from common.run.state import State
from nightcrew.notify import notices
from nightcrew.notify.notices import Notice
from nightcrew.notify.outbox import Outbox
from nightcrew.views import screen

LOOK_SECONDS = 0.5


def outbox_of(log: Log, routes: Sequence[Channel] = ()) -> Outbox:
    return Outbox(Journal(log.bus, log.run, "outbox"), routes)


class Herald:
    def __init__(self, log: Log, routes: Sequence[Channel]) -> None:
        self._outbox = outbox_of(log, routes)
        # The titles of the notices that no channel has taken.
        self.unheard: list[str] = []

    async def watch(self, current: Callable[[], State | None]) -> None:
        """Never returns."""
        seen: object = None
        while True:
            if (state := current()) and seen != (
                now := (set(state.warned), next(iter(state.waits.values()), None))
            ):
                seen = now
                await self._tell(list(notices.during(state)))
            await asyncio.sleep(LOOK_SECONDS)

    async def conclude(self, state: State, remarks: Sequence[str], *, held_up: bool) -> None:
        """`remarks` say what became of the result, which may be `held_up` on its way."""
        await self._tell([*notices.during(state), *notices.at_rest(state, remarks, held_up)])

    async def _tell(self, due: Iterable[Notice]) -> None:
        try:
            await self._outbox.post(due)
            await self._outbox.flush(screen.warn)
            held = await self._outbox.read()
            self.unheard = [
                tracked.notice.title for tracked in held if tracked.stage == "generated"
            ]
        except NightcrewError as error:
            screen.warn(f"notifications have to wait: {error}")
