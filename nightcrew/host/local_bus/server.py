"""A run's private nats-server: on loopback, on a free port, behind a token."""

import asyncio
import json
import os
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import msgspec

from common.base import background, files, programs
from common.base.errors import NightcrewError
from common.base.record import Record
from common.bus.connection import Bus, BusDown, connect
from nightcrew.host import screen
from nightcrew.host.child import Child, how
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus.repair import repair

T = TypeVar("T")

START_SECONDS = 60.0
MAX_FALSE_STARTS = 5
WATCH_SECONDS = 0.1
SYNCS_FROM = (2, 10)
SYNC_VARIABLE = "NIGHTCREW_SYNC"


class Address(Record, frozen=True):
    url: str
    token: str


def lock_store(folder: RunFolder) -> IO[bytes] | None:
    """Two servers on one store would ruin it. The server inherits this lock, and keeps it."""
    held = files.try_lock(folder.path / "bus.lock")
    if held:
        (folder.path / "address").unlink(missing_ok=True)
    return held


def announced(folder: RunFolder) -> Address | None:
    """Where the server of a run that is going can be reached."""
    try:
        return msgspec.json.decode((folder.owner.path / "address").read_bytes(), type=Address)
    except FileNotFoundError:
        return None


def _wants_syncing() -> bool:
    if (wanted := os.environ.get(SYNC_VARIABLE) or "always") not in ("always", "lazily"):
        raise NightcrewError(f'{SYNC_VARIABLE} is {wanted!r}. Write "always" or "lazily".')
    return wanted == "always"


async def _retrying(attempt: Callable[[], Awaitable[T]], failure: type[Exception]) -> T:
    for _ in range(MAX_FALSE_STARTS - 1):
        with suppress(failure):
            return await attempt()
        await asyncio.sleep(WATCH_SECONDS)
    return await attempt()


class Server:
    address: Address
    child: Child
    # Starts it again whenever it ends, and raises if that cannot be done.
    restarter: "asyncio.Task[None]"

    def __init__(self, folder: RunFolder, held: IO[bytes]) -> None:
        self._folder, self._held = folder, held
        self._program, version = programs.nats_server(screen.say)
        self._synced = version >= SYNCS_FROM and _wants_syncing()
        # A server that ends in order removes this file.
        self._was_killed = any(folder.path.glob("*.ports"))
        self._token, self._port = f"t{secrets.token_hex(16)}", -1

    async def start(self) -> None:
        """A restart keeps the port and the token, so that clients reconnect by themselves."""
        await _retrying(self._start_once, NightcrewError)

    async def keep_running(self) -> None:
        while True:
            code = await self.child.wait(WATCH_SECONDS)
            screen.say(f"nats-server ended ({how(code)}). Starting another.")
            await self.start()

    @asynccontextmanager
    async def connected(self, patience: float, run: str | None = None) -> AsyncIterator[Bus]:
        """`run` is the only one that will be used, of a store that has several."""
        async with AsyncExitStack() as stack:
            link = partial(connect, self.address.url, self.address.token, patience=patience)
            # It may have died just now, and is then on its way back.
            bus = await _retrying(lambda: stack.enter_async_context(link()), BusDown)
            await repair(self._folder.store, bus, run, was_killed=self._was_killed)
            yield bus

    async def _start_once(self) -> None:
        path = self._folder.path
        # The token is in a private file, since anyone can read a command line.
        settings = f"listen: 127.0.0.1:{self._port}\nauthorization {{ token: {self._token} }}\n"
        # The default limit is a share of the free space, against which the store itself counts.
        settings += "jetstream {\nmax_file_store: 1024TB\n"
        settings += "sync_interval: always\n" * self._synced + "}\n"
        files.replace_with(path / "bus.conf", settings.encode())
        for stale in path.glob("*.ports"):
            stale.unlink()
        argv: list[str | Path] = [self._program, "--config", path / "bus.conf", "--jetstream"]
        argv += ["--store_dir", self._folder.store, "--ports_file_dir", path]
        (path / "logs").mkdir(exist_ok=True)
        self.child = Child(argv, path / "logs/bus.log", env={}, keep=[self._held.fileno()])
        deadline = time.monotonic() + START_SECONDS
        while not (url := self._listening_at()):
            if self.child.poll() is not None or time.monotonic() > deadline:
                await self.child.stop(0)
                raise NightcrewError(f"nats-server did not start:\n{self.child.last_words()}")
            await asyncio.sleep(0.005)
        self.address, self._port = Address(url, self._token), int(url.rpartition(":")[2])

    def announce(self) -> None:
        files.replace_with(self._folder.path / "address", msgspec.json.encode(self.address))

    def _listening_at(self) -> str | None:
        for ports in self._folder.path.glob("*.ports"):
            try:
                return str(json.loads(ports.read_bytes())["nats"][0])
            except (ValueError, FileNotFoundError):
                break  # It is still being written.
        return None


@asynccontextmanager
async def serving(folder: RunFolder, held: IO[bytes]) -> AsyncIterator[Server]:
    server = Server(folder, held)
    await server.start()
    server.restarter = asyncio.create_task(server.keep_running())
    try:
        yield server
    finally:
        await background.stop(server.restarter)
        (folder.path / "address").unlink(missing_ok=True)
        await server.child.stop(10)
