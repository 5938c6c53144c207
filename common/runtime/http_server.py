"""Runs uvicorn within a command. Import this only once there is a port: it is slow to load."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the command's business, since it has side tasks to end too."""
        yield


async def serve(app: ASGIApp, listeners: list[socket.socket], grace: int, **options: Any) -> None:
    """Until cancelled. Requests that are under way then get `grace` seconds to finish."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        # It would hold the token of the dashboard's first request.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=grace,
        **options,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve(listeners))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
