"""Knows whether a browser has the dashboard open.

A hidden tab asks for nothing, so the pages also hold a request open for as long as they exist.
"""

import asyncio
import time

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

# Long enough for one page to give way to the next.
GRACE_SECONDS = 4.0


class Viewers:
    def __init__(self) -> None:
        self._held: set[asyncio.Future[None]] = set()
        self._until = 0.0

    @property
    def present(self) -> bool:
        return bool(self._held) or time.monotonic() < self._until

    def note(self, request: Request) -> None:
        """A script, which sends the token itself, keeps nothing up."""
        if "authorization" not in request.headers:
            self._until = time.monotonic() + GRACE_SECONDS

    async def hold(self, receive: Receive) -> None:
        """Until the browser hangs up, or is dismissed."""

        async def hung_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        self._held.add(waiting := asyncio.ensure_future(hung_up()))
        try:
            await asyncio.wait([waiting])
        finally:
            waiting.cancel()
            self._held.discard(waiting)
            self._until = time.monotonic() + GRACE_SECONDS

    def dismiss(self) -> None:
        for waiting in self._held:
            waiting.cancel()


class Presence(Response):
    """An event stream with no events."""

    def __init__(self, viewers: Viewers) -> None:
        super().__init__()
        self._viewers = viewers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = [(b"content-type", b"text/event-stream")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"retry: 1000\n\n", "more_body": True})
        await self._viewers.hold(receive)
        await send({"type": "http.response.body"})
