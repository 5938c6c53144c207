"""A role's HTTP endpoints, for whatever supervises it."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import request_response
from uvicorn.protocols.http.h11_impl import H11Protocol

from common.base import background
from common.base.errors import NightcrewError
from common.runtime import http_server
from nightcrew.host.health import Health

REQUEST_SECONDS = 10.0
LAST_ANSWER_SECONDS = 1
MOST_CONNECTIONS = 64

Page = Callable[[Request], Awaitable[Response]]


def of(health: Health) -> dict[str, Page]:
    return {
        "/readyz": partial(_probe, health.why_unready),
        "/healthz": partial(_probe, health.why_unhealthy),
    }


async def _probe(why_not: Callable[[], Awaitable[str | None]], _: Request) -> Response:
    why = await why_not()
    return PlainTextResponse(f"{why or 'ok'}\n", 503 if why else 200)


class _Connection(H11Protocol):
    """The oldest goes, so that clients that hang use up no files and lock out no probe."""

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.opened = time.monotonic()
        self.loop.call_later(REQUEST_SECONDS, transport.abort)
        if len(self.connections) > MOST_CONNECTIONS:
            ours = (one for one in self.connections if isinstance(one, _Connection))
            self.connections.remove(oldest := min(ours, key=lambda one: one.opened))
            oldest.transport.abort()


@asynccontextmanager
async def serving(
    host: str,
    port: int,
    routes: Mapping[str, Page],
    fix: str = "Choose another --metrics-port or --metrics-host.",
    on_request: Callable[[Mapping[str, str]], None] = lambda _: None,
) -> AsyncIterator[None]:
    async def answer(request: Request) -> Response:
        on_request(request.headers)
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("Use GET.\n", 501)
        if page := routes.get(request.scope["path"]):
            return await page(request)
        return PlainTextResponse(f"There are: {', '.join(routes)}\n", 404)

    try:
        # The loop binds every address of the host. Given the host, uvicorn would exit on an error.
        bound = await asyncio.get_running_loop().create_server(asyncio.Protocol, host, port)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else error
        raise NightcrewError(f"Cannot listen on {host}:{port}: {cause}. {fix}") from None
    with closing(bound):
        listeners = [listener.dup() for listener in bound.sockets]
    options = {"http": _Connection, "headers": [("Connection", "close")]}
    work = http_server.serve(request_response(answer), listeners, LAST_ANSWER_SECONDS, **options)
    async with background.running(work, f"serving port {port}"):
        yield
