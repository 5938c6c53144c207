"""Keeps the NATS client from losing a task's cancellation."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


async def cancellable(operation: Awaitable[T]) -> T:
    """The client waits with `asyncio.wait_for`, which on Python 3.11 swallows a cancellation
    that comes together with the result. The task would then go on as if never told to stop.
    """
    task = asyncio.current_task()
    assert task
    before = task.cancelling()
    try:
        return await operation
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError
