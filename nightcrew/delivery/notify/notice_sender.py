"""Sends an outbox's notices in the background, so that a new one waits for no earlier one."""

import asyncio
from collections.abc import Iterable

from common.base import background
from common.base.errors import NightcrewError
from nightcrew.delivery.notify.notices import Notice
from nightcrew.delivery.notify.outbox import Outbox
from nightcrew.host import screen


class NoticeSender:
    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self._posted = False
        self._round: asyncio.Task[bool] | None = None

    async def post(self, notices: Iterable[Notice]) -> None:
        """Returns once they are stored."""
        await self.outbox.post(notices)
        self._posted = True
        if self._round is None or self._round.done():
            self._round = background.start(self._send(), "sending notifications")

    async def finish(self) -> bool:
        """Wait for all that is posted to have had its tries. False if the store failed."""
        return await self._round if self._round else True

    async def _send(self) -> bool:
        # A flush may have had its last look just before a post.
        while self._posted:
            self._posted = False
            try:
                await self.outbox.flush(screen.warn)
            except (NightcrewError, OSError) as error:
                screen.warn(f"notifications have to wait: {error}")
                return False
        return True
