"""The roles that a run on a shared bus waits for, because no process has them."""

import asyncio

from common.bus import request_reply
from common.bus.log import Log
from common.domain.state.state import State


async def missing_roles(log: Log, state: State) -> list[str]:
    roles = ("worker", "judge")
    answers = await asyncio.gather(
        request_reply.is_scheduled(log.bus, log.run),
        *(request_reply.enquire(log.bus, role, state.mission) for role in roles),
    )
    return [role for role, answer in zip(("planner", *roles), answers, strict=True) if not answer]


def lack_of(missing: list[str]) -> str:
    start = " and ".join(f"`nightcrew {role} --nats URL`" for role in missing)
    return f"it waits for a {' and a '.join(missing)}. None is on the bus: start {start}"
