"""The `run --dashboard` that started this dashboard, and the time after it has gone."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from common.base.text import clip
from nightcrew.host.folder import RunFolder
from nightcrew.project.launch import Launch
from nightcrew.server.dashboard.messages import DashboardReply, Inquiry
from nightcrew.server.dashboard.viewers import Viewers
from nightcrew.server.http.address import idle_mark

# A browser that queued up while this process started has been heard by then.
START_SECONDS = 0.3
LOOK_SECONDS = 0.1
LINE_BYTES, REFUSAL_BYTES = 1 << 24, 12_000


class Parent:
    def __init__(self, link: socket.socket) -> None:
        self.viewers, self.alive = Viewers(), True
        # Continue was pressed for its run, and it has yet to hear of that.
        self.continued = False
        self._link, self._key = link, ""
        self._refusal: tuple[str, float] | None = None

    def runs(self, folder: RunFolder) -> bool:
        return self.alive and self._key == folder.key

    def refusal(self, key: str, folder: RunFolder | None) -> str | None:
        """Why its run never began, until a person starts that again."""
        if self._refusal is None or key != self._key:
            return None
        (why, at), launch = self._refusal, folder and Launch.of(folder)
        return None if launch and launch.at > at else why

    async def attend(self, port: int, busy: Callable[[], bool]) -> None:
        """Until the command has gone, and nothing needs the dashboard any more."""
        try:
            with suppress(OSError, msgspec.DecodeError):
                await self._answer(busy)
            self.alive = False
            await self._linger(port, busy)
        finally:
            self.viewers.dismiss()

    async def _answer(self, busy: Callable[[], bool]) -> None:
        inquiries, replies = await asyncio.open_connection(sock=self._link, limit=LINE_BYTES)
        await asyncio.sleep(START_SECONDS)
        while line := await inquiries.readline():
            inquiry = msgspec.json.decode(line, type=Inquiry)
            self._key, continued = inquiry.key, inquiry.waiting and self.continued
            self.continued &= not continued
            if inquiry.refusal:
                self._refusal = clip(inquiry.refusal, REFUSAL_BYTES), time.time()
            reply = DashboardReply(inquiry.number, self.viewers.present, busy(), continued)
            if not replies.is_closing():
                replies.write(msgspec.json.encode(reply) + b"\n")

    async def _linger(self, port: int, busy: Callable[[], bool]) -> None:
        """A command that wants the port removes the mark, which is absent while a run goes."""
        mark, marked = idle_mark(port), False
        try:
            while busy() or (self.viewers.present and (not marked or mark.exists())):
                if busy():
                    mark.unlink(missing_ok=True)
                elif not marked:
                    mark.touch()
                marked = not busy()
                await asyncio.sleep(LOOK_SECONDS)
        finally:
            mark.unlink(missing_ok=True)
