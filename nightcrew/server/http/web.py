"""Serves routes over HTTP, behind the guard."""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import BaseRoute

from nightcrew.server.http.address import DashboardAccess
from nightcrew.server.http.guard import Guard

GRACE_SECONDS = 3


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the command's business, since it has side tasks to end too."""
        yield


async def serve_http(
    routes: Sequence[BaseRoute],
    access: DashboardAccess,
    listener: socket.socket,
    locked_page: Response,
) -> None:
    """Until cancelled. Requests that are under way then get a moment to finish."""
    app = Guard(Starlette(routes=routes), routes, access, listener.getsockname()[1], locked_page)
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        # It would hold the token of the first request.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
