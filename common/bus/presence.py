"""Whether a process is still on the bus. Nothing is stored, so asking often costs no disk."""

import asyncio

import nats.errors
from nats.aio.msg import Msg

from common.bus.cancellation import cancellable
from common.bus.connection import Bus

SILENT_SECONDS = 10.0
RECONNECT_SECONDS = 3.0


async def answer_as(bus: Bus, name: str) -> None:
    """For as long as the connection lasts."""

    async def answer(question: Msg) -> None:
        await question.respond(b"")

    await bus.client.subscribe(f"nightcrew.presence.{name}", cb=answer)
    await bus.insist(bus.client.flush)


async def is_present(bus: Bus, name: str) -> bool:
    if await _answers(bus, name):
        return True
    if not bus.client.stats["reconnects"]:
        return False
    # After an outage, the other may only be slower to come back.
    await asyncio.sleep(RECONNECT_SECONDS)
    return await _answers(bus, name)


async def _answers(bus: Bus, name: str) -> bool:
    try:
        await cancellable(bus.client.request(f"nightcrew.presence.{name}", b"", SILENT_SECONDS))
    except (nats.errors.Error, TimeoutError):
        # One who is cut off cannot tell.
        return not bus.client.is_connected
    return True
