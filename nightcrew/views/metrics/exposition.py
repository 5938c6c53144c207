"""The `/metrics` page."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.registry import Collector

from nightcrew.host.endpoints import Response

# The most of a process's time that scrapers can have, however often they ask.
SHARE = 0.05
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def route(*collectors: Collector) -> Callable[[], Awaitable[Response]]:
    """Collectors run on the event loop, so they see no half-made change, and must not wait."""
    registry, turn, free_at = CollectorRegistry(), asyncio.Lock(), 0.0
    for collector in collectors:
        registry.register(collector)

    async def page() -> Response:
        nonlocal free_at
        async with turn:
            await asyncio.sleep(free_at - time.monotonic())
            began = time.thread_time()
            text = generate_latest(registry).decode()
            free_at = time.monotonic() + (time.thread_time() - began) / SHARE
        return Response(HTTPStatus.OK, text, _TEXT_FORMAT)

    return page
