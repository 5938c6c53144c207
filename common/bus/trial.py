"""A trial: work that one role's process does for a client that waits. Nothing of it is stored.

The role reads the client's files, and writes lines back, each by a request to the client's own
subject. It writes at least once a second, so that either side soon notices that the other is gone.
"""

import asyncio
import os
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import IO

import nats.errors
from nats.aio.msg import Msg

from common.base import background
from common.base.errors import NightcrewError
from common.bus.cancellation import cancellable
from common.bus.connection import Bus
from common.bus.objects import CHUNK_BYTES

SILENT_SECONDS = 20.0
MOST_AT_ONCE = 4

_BEAT_SECONDS = 1.0
_TAKEN = b"taken"


class ClientGone(Exception):
    pass


class Client:
    """The client, as the role sees it."""

    def __init__(self, bus: Bus, subject: str) -> None:
        self._bus, self._subject = bus, subject
        self._unsent, self._written = bytearray(), asyncio.Event()
        self._done = False

    async def read(self, number: int, into: IO[bytes]) -> None:
        while chunk := await self._ask("read", f"{number} {into.tell()}".encode()):
            into.write(chunk)

    def write(self, line: bytes) -> None:
        self._unsent += line + b"\n"
        self._written.set()

    async def serve(self, work: Callable[["Client"], Awaitable[None]]) -> None:
        async def perform() -> None:
            await work(self)
            self._done = True
            self._written.set()
            await asyncio.Event().wait()

        with suppress(ClientGone):
            await background.race(perform(), self._send())

    async def _send(self) -> None:
        while self._unsent or not self._done:
            if not self._unsent:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_BEAT_SECONDS):
                        await self._written.wait()
            self._written.clear()
            chunk = bytes(self._unsent[:CHUNK_BYTES])
            del self._unsent[:CHUNK_BYTES]
            await self._ask("write", chunk)

    async def _ask(self, verb: str, data: bytes) -> bytes:
        request = self._bus.client.request(f"{self._subject}.{verb}", data, SILENT_SECONDS)
        try:
            return (await cancellable(request)).data
        except (nats.errors.Error, TimeoutError):
            raise ClientGone from None


async def offer(bus: Bus, role: str, work: Callable[[Client], Awaitable[None]]) -> None:
    """Take trials until cancelled, which ends those under way."""
    going: set[asyncio.Task[None]] = set()

    async def receive(message: Msg) -> None:
        if len(going) >= MOST_AT_ONCE:
            await message.respond(b"")
            return
        await message.respond(_TAKEN)
        client = Client(bus, f"nightcrew.tried.{message.data.hex()}")
        going.add(task := background.start(client.serve(work), "a trial"))
        task.add_done_callback(going.discard)

    subscription = await bus.client.subscribe(f"nightcrew.trial.{role}", queue=role, cb=receive)
    try:
        await asyncio.Event().wait()
    finally:
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()
        await background.stop(*going)


async def request(
    bus: Bus, role: str, files: Sequence[IO[bytes]], heard: Callable[[bytes], bool]
) -> None:
    """Have a process of this role do a trial. `heard` gets its lines, until it returns True."""
    name, arrived = uuid.uuid4().bytes, asyncio.Queue[bytes]()

    async def receive(message: Msg) -> None:
        if message.subject.endswith(".read"):
            number, at = map(int, message.data.split())
            await message.respond(os.pread(files[number].fileno(), CHUNK_BYTES, at))
            arrived.put_nowait(b"")
        else:
            await message.respond(b"")
            arrived.put_nowait(message.data)

    subscription = await bus.client.subscribe(f"nightcrew.tried.{name.hex()}.*", cb=receive)
    try:
        asking = bus.client.request(f"nightcrew.trial.{role}", name, SILENT_SECONDS)
        if (await cancellable(asking)).data != _TAKEN:
            raise NightcrewError(f"The {role} is busy with {MOST_AT_ONCE} other checks. Try again.")
        rest = b""
        while True:
            async with asyncio.timeout(SILENT_SECONDS):
                *lines, rest = (rest + await arrived.get()).split(b"\n")
            if any(map(heard, lines)):
                return
    except nats.errors.NoRespondersError:
        raise NightcrewError(
            f"The fleet's {role} takes no checks. It has just stopped, or it runs a release from "
            "before `check --nats`. Upgrade it."
        ) from None
    except (nats.errors.Error, TimeoutError):
        raise NightcrewError(
            f"The {role} that took this check has been silent for {SILENT_SECONDS:.0f} s. It may "
            "have been stopped, or killed for its memory. Look at its log, and try again."
        ) from None
    finally:
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()
