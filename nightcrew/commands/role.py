"""`nightcrew planner`, `worker` and `judge`: one role as a long-lived process."""

import asyncio
import importlib
import logging
import os
import resource
from contextlib import suppress

from common.bus.connection import connect
from common.premises import Premises, holder_name, sweep
from nightcrew.signals import until_signal

log = logging.getLogger(__name__)

# Every agent that waits for a model holds a connection, and the usual soft limit is 1,024.
WANTED_FILES = 65_536


async def serve(role: str, nats: str, slots: int, drain: float) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED_FILES)), hard))
    # Each process loads its own role and no other.
    module = importlib.import_module(f"{role}.role")
    async with connect(nats) as bus:
        sweeping = asyncio.create_task(asyncio.to_thread(sweep))
        premises = Premises(bus, holder_name(role, os.getpid()))
        log.info("%s serves %s with %d slots", premises.holder, bus.address, slots)
        try:
            await until_signal(module.serve(premises, slots, drain))
        finally:
            await sweeping
            await premises.close()
