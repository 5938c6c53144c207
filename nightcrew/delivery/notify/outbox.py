"""Notices on their way. Any number of processes may tend one outbox, and any may be killed.

A try is written down before it is made. If its sender dies, nobody knows whether the channel has
the notice, so after a while it counts as a failure and the next try may repeat it.
"""

import asyncio
import hashlib
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import msgspec
from msgspec.structs import replace

from common.base import background
from common.base.masking import known_secrets
from common.base.record import Tagged
from common.bus.connection import Overtaken
from common.bus.journal import Records
from common.domain.mission.mission import Channel
from nightcrew.delivery.notify import channels
from nightcrew.delivery.notify.channels import TRY_SECONDS, ChannelResponse
from nightcrew.delivery.notify.notices import Notice, covered

TRIES = 3
FIRST_PAUSE = 2.0
# A channel that asks for a longer pause is given up on, in favour of the backup.
LONGEST_PAUSE = 120.0
ABANDONED_SECONDS = 2 * TRY_SECONDS
_LOOK_SECONDS = 0.5


class Tried(Tagged, frozen=True):
    key: str
    channel: str
    number: int
    at: float
    # None when the try begins.
    response: ChannelResponse | None = None


class Acknowledged(Tagged, frozen=True):
    key: str
    at: float


_Record = Notice | Tried | Acknowledged
_decoder: msgspec.json.Decoder[_Record] = msgspec.json.Decoder(_Record)


@dataclass(slots=True)
class Tracked:
    notice: Notice
    # The latest word on each channel.
    tries: dict[str, Tried] = field(default_factory=dict)
    acknowledged: float | None = None

    @property
    def stage(self) -> Literal["generated", "accepted", "acknowledged"]:
        if self.acknowledged:
            return "acknowledged"
        accepted = any(t.response and t.response.accepted for t in self.tries.values())
        return "accepted" if accepted else "generated"


class Outbox:
    def __init__(self, store: Records, routes: Sequence[Channel] = ()) -> None:
        self._store, self._routes = store, routes

    async def read(self) -> list[Tracked]:
        return list((await self._read())[1].values())

    async def post(self, notices: Iterable[Notice]) -> None:
        """Those that are new, and that some channel wants."""
        mask = known_secrets(tuple(route.url_env for route in self._routes)).mask
        for notice in notices:
            if any(notice.kind in route.on and not route.backup for route in self._routes):
                safe = replace(
                    notice,
                    title=mask(notice.title),
                    body=mask(notice.body),
                    channels=tuple(route.name for route in self._routes),
                )

                def is_new(held: dict[str, Tracked], notice: Notice = notice) -> bool:
                    return not covered(notice, [tracked.notice for tracked in held.values()])

                await self._add(safe, is_new)

    async def acknowledge(self, key: str) -> None:
        await self._add(Acknowledged(key, time.time()), lambda held: not held[key].acknowledged)

    async def flush(self, warn: Callable[[str], None] = lambda _: None) -> None:
        """Until every notice is accepted or given up on. `warn` hears of each try that fails.

        Each channel has one try under way at a time, and waits for no other channel.
        """
        sending: dict[str, asyncio.Task[None]] = {}
        try:
            while True:
                for name in [name for name, task in sending.items() if task.done()]:
                    sending.pop(name).result()
                position, held = await self._read()
                turns = (turn for tracked in held.values() for turn in self._turns(tracked))
                due = [turn for turn in turns if turn[2].name not in sending]
                if not (due or sending):
                    return
                pause = _LOOK_SECONDS
                if due:
                    when, tracked, route = min(due, key=lambda turn: turn[0])
                    pause = min(pause, when - time.time())
                if pause > 0:
                    await _rest(sending.values(), pause)
                elif tried := await self._claim(tracked, route, position):
                    exchange = self._send(route, tracked.notice, tried, warn)
                    sending[route.name] = background.start(exchange, f"notifying {route.name}")
        finally:
            # A sender that is told to stop sees its tries through, or they could be repeated.
            await asyncio.gather(*sending.values(), return_exceptions=True)

    async def _claim(self, tracked: Tracked, route: Channel, position: int) -> Tried | None:
        """The try that this sender may now make, if any."""
        last = tracked.tries.get(route.name)
        tried = Tried(tracked.notice.key, route.name, last.number + 1 if last else 1, time.time())
        if tried.number > TRIES:
            tried = replace(tried, number=TRIES, response=ChannelResponse(False, "its sender died"))
        try:
            await self._store.append(msgspec.json.encode(tried), position)
        except Overtaken:
            return None
        return None if tried.response else tried

    async def _send(
        self, route: Channel, notice: Notice, tried: Tried, warn: Callable[[str], None]
    ) -> None:
        identity = hashlib.sha256(msgspec.json.encode(notice)).hexdigest()[:32]
        response = await channels.send(route, notice, identity)
        await self._add(tried := replace(tried, at=time.time(), response=response), lambda _: True)
        if not response.accepted:
            again = ". Trying again" * bool(_next_try(tried))
            warn(f"{route.name} did not take “{notice.title}”: {response.detail}{again}")

    def _turns(self, tracked: Tracked) -> list[tuple[float, Tracked, Channel]]:
        """When each channel that is owed this notice may next be tried."""
        notice, unheard = tracked.notice, tracked.stage == "generated"
        # A channel that is added later gets only what has reached nobody.
        routes = [
            r
            for r in self._routes
            if notice.kind in r.on and (unheard or r.name in notice.channels)
        ]
        firsts = (tracked.tries.get(route.name) for route in routes if not route.backup)
        failed = any(
            t and t.response and not t.response.accepted and not _next_try(t) for t in firsts
        )
        times = (
            (_next_try(last) if (last := tracked.tries.get(route.name)) else 0.0, route)
            for route in routes
            if failed or not route.backup
        )
        return [(when, tracked, route) for when, route in times if when is not None]

    async def _add(self, record: _Record, wanted: Callable[[dict[str, Tracked]], bool]) -> None:
        while True:
            position, held = await self._read()
            with suppress(Overtaken):
                if wanted(held):
                    await self._store.append(msgspec.json.encode(record), position)
                return

    async def _read(self) -> tuple[int, dict[str, Tracked]]:
        position, records = await self._store.read()
        held: dict[str, Tracked] = {}
        for record in map(_decoder.decode, records):
            match record:
                case Notice():
                    held[record.key] = Tracked(record)
                case Tried():
                    held[record.key].tries[record.channel] = record
                case Acknowledged():
                    held[record.key].acknowledged = record.at
        return position, held


async def _rest(sending: Collection[asyncio.Task[None]], seconds: float) -> None:
    if sending:
        await asyncio.wait(sending, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    else:
        await asyncio.sleep(seconds)


def _next_try(last: Tried) -> float | None:
    """None if there will be none."""
    if (response := last.response) is None:
        return last.at + ABANDONED_SECONDS
    pause = FIRST_PAUSE * last.number**2 if response.retry_after is None else response.retry_after
    over = response.accepted or response.final or last.number >= TRIES or pause > LONGEST_PAUSE
    return None if over else last.at + pause
