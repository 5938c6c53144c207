"""The dashboard of `run --dashboard`: a process of its own, which the work never waits for.

If a browser has it open when `run` exits, it stays behind until that browser leaves.
"""

import asyncio
import os
import socket
from contextlib import suppress

import msgspec

from common.base.home import home
from nightcrew.host import own_command, screen
from nightcrew.host.child import Child, how
from nightcrew.host.folder import RunFolder
from nightcrew.server.dashboard.messages import DashboardReply, Inquiry
from nightcrew.server.http.address import LOOPBACK, TOKEN_VARIABLE, access_for, listen

WATCH_SECONDS = 0.5
# It may still be starting, with the last share of a busy machine.
REPLY_SECONDS = 30.0
NICENESS = 10


class Dashboard:
    _replies: asyncio.StreamReader
    _inquiries: asyncio.StreamWriter
    _mourning: "asyncio.Task[None]"

    def __init__(self, port: int) -> None:
        """Port 0 is any free one."""
        self._port, self._key = port, ""
        self._child: Child | None = None
        self._asked = 0

    async def start(self, folder: RunFolder) -> None:
        """Prints the page's address. Call it with the run's locks held, so it never has the store.

        A second call does nothing.
        """
        if self._child:
            return
        access, self._key = access_for(LOOPBACK), folder.key
        # Listening here finds a port in use at once, and browsers can queue while the child starts.
        with listen(LOOPBACK, self._port, "--dashboard PORT") as listener:
            url = access.url(listener.getsockname()[1], f"/runs/{self._key}")
            ours, theirs = socket.socketpair()
            self._replies, self._inquiries = await asyncio.open_connection(sock=ours)
            with theirs:
                descriptors = listener.fileno(), theirs.fileno()
                self._child = Child(
                    [*own_command.COMMAND, "serve", "--fds", *map(str, descriptors)],
                    folder.path / "logs/dashboard.log",
                    env={**os.environ, TOKEN_VARIABLE: access.token, "NIGHTCREW_HOME": str(home())},
                    keep=descriptors,
                    tied=False,
                )
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._child.pid, NICENESS)
        self._mourning = asyncio.create_task(_report_exit(self._child))
        screen.say(f"Dashboard: {url}")

    async def ask(self, *, waiting: bool = False, refusal: str | None = None) -> DashboardReply:
        """A dashboard that has died or does not answer has no browser, and wants nothing."""
        if self._child and self._child.poll() is None:
            self._asked += 1
            with suppress(OSError, RuntimeError, msgspec.DecodeError):
                inquiry = Inquiry(self._asked, self._key, waiting, refusal)
                self._inquiries.write(msgspec.json.encode(inquiry) + b"\n")
                async with asyncio.timeout(REPLY_SECONDS):
                    while True:
                        reply = msgspec.json.decode(
                            await self._replies.readline(), type=DashboardReply
                        )
                        # The reply to an inquiry that was cancelled comes first.
                        if reply.number == self._asked:
                            return reply
            await self._child.stop(0)
        return DashboardReply()

    async def leave(self, refusal: str | None = None) -> None:
        """`refusal` says why the run never began, which then has no log to say so."""
        if not self._child:
            return
        self._mourning.cancel()
        reply = DashboardReply()
        try:
            reply = await self.ask(refusal=refusal)
        finally:
            self._inquiries.close()
            if not (reply.watched or reply.busy):
                await self._child.stop(0)
        if reply.watched:
            screen.say("The dashboard stays up for as long as a browser has it open.")


async def _report_exit(child: Child) -> None:
    code = await child.wait(WATCH_SECONDS)
    screen.say(f"The dashboard ended ({how(code)}). The run goes on: `nightcrew serve` shows it.")
