"""Turns Ctrl-C, SIGTERM and a closed terminal into an orderly end."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any

from common.base.background import race


async def until_signal(
    *work: Coroutine[Any, Any, None], then: Callable[[], None] | None = None
) -> bool:
    """Run until one piece of work ends or a signal comes, and then cancel the rest.

    True if it was a signal. A second one is not caught, so it ends the process at once.
    If the work ends by itself, a first signal that comes later only calls `then`, if that is given.
    """
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()
    # A signal that was ignored on purpose, as under nohup, stays ignored.
    hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    caught = [signal.SIGINT, signal.SIGTERM, *hangup]
    for number in caught:
        loop.add_signal_handler(number, signalled.set)

    def excuse_once(excuse: Callable[[], None]) -> None:
        for number in caught:
            loop.remove_signal_handler(number)
        excuse()

    async def await_signal() -> None:
        try:
            await signalled.wait()
        finally:
            for number in caught:
                if then and not signalled.is_set():
                    loop.add_signal_handler(number, excuse_once, then)
                else:
                    loop.remove_signal_handler(number)

    await race(await_signal(), *work)
    return signalled.is_set()
