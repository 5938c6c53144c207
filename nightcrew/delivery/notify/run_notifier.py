"""Tends a run's outbox for whoever follows the run. Nothing that goes wrong here stops the run."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from common.base.errors import NightcrewError
from common.bus.journal import Journal
from common.bus.log import Log
from common.domain.mission.mission import Channel
from common.domain.state.state import State
from nightcrew.delivery.notify import notices
from nightcrew.delivery.notify.notice_sender import NoticeSender
from nightcrew.delivery.notify.outbox import Outbox
from nightcrew.host import screen

LOOK_SECONDS = 0.5


def outbox_of(log: Log, routes: Sequence[Channel] = ()) -> Outbox:
    return Outbox(Journal(log.bus, log.run, "outbox"), routes)


class RunNotifier:
    def __init__(self, log: Log, routes: Sequence[Channel]) -> None:
        self._sender = NoticeSender(outbox_of(log, routes))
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
                with _in_passing():
                    await self._sender.post(list(notices.during(state)))
            await asyncio.sleep(LOOK_SECONDS)

    async def conclude(self, state: State, remarks: Sequence[str], *, held_up: bool) -> None:
        """`remarks` say what became of the result, which may be `held_up` on its way."""
        with _in_passing():
            due = [*notices.during(state), *notices.at_rest(state, remarks, held_up)]
            await self._sender.post(due)
            await self._sender.finish()
            held = await self._sender.outbox.read()
            self.unheard = [t.notice.title for t in held if t.stage == "generated"]


@contextmanager
def _in_passing() -> Iterator[None]:
    try:
        yield
    except NightcrewError as error:
        screen.warn(f"notifications have to wait: {error}")
