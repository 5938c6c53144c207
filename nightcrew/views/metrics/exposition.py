"""The `/metrics` page."""

import asyncio
import time
from importlib.metadata import version

from prometheus_client import CollectorRegistry, Info, generate_latest
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from common.domain.protocol.events import FORMAT
from nightcrew.host.endpoints import Page

# The most of a process's time that scrapers can have, however often they ask.
SHARE = 0.05
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def route(*collectors: Collector) -> Page:
    """Collectors run on the event loop, so they see no half-made change, and must not wait."""
    registry, turn, free_at = CollectorRegistry(), asyncio.Lock(), 0.0
    build = Info("nightcrew_build", "The version of this process.", registry=registry)
    build.info({"version": version("nightcrew"), "format": str(FORMAT)})
    for collector in collectors:
        registry.register(collector)

    async def page(_: Request) -> Response:
        nonlocal free_at
        async with turn:
            await asyncio.sleep(free_at - time.monotonic())
            began = time.thread_time()
            text = generate_latest(registry)
            free_at = time.monotonic() + (time.thread_time() - began) / SHARE
        return Response(text, media_type=_TEXT_FORMAT)

    return page
