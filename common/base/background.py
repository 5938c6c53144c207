"""Work that goes on beside other work, and must not fail unseen."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

T = TypeVar("T")
log = logging.getLogger("common.background")


def start(work: Coroutine[Any, Any, T], what: str) -> "asyncio.Task[T]":
    """For work whose failure need not stop anything else. It is logged when it happens."""

    def ended(task: "asyncio.Task[T]") -> None:
        if not task.cancelled() and (error := task.exception()):
            log.error("%s has failed: %s", what, error, exc_info=error)

    task = asyncio.create_task(work)
    task.add_done_callback(ended)
    return task


@asynccontextmanager
async def running(work: Coroutine[Any, Any, None], what: str) -> AsyncIterator[None]:
    """`start` it for the length of a block."""
    task = start(work, what)
    try:
        yield
    finally:
        await stop(task)


async def stop(*tasks: "asyncio.Future[Any]") -> None:
    """Cancel them, and wait until they have ended, however they do."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def together(*work: Awaitable[None]) -> None:
    """Run until all have ended, or until one fails, and then cancel the rest."""
    tasks = [asyncio.ensure_future(one) for one in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        await stop(*tasks)


async def race(*work: Awaitable[None]) -> None:
    """Run until one piece of work ends or fails, and then cancel the rest."""
    tasks = [asyncio.ensure_future(one) for one in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(*tasks)
    for task in done:
        task.result()
