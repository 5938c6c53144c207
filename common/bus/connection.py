"""A connection to the bus that rides out restarts of the server."""

import asyncio
import logging
import random
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import TypeVar

import nats.errors
import nats.js.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api

from common.base.errors import NightcrewError
from common.bus import access, streams
from common.bus.cancellation import cancellable
from common.bus.clustered import ANSWER_SECONDS, NO_SUCH_STREAM, Clustered, is_served

T = TypeVar("T")
log = logging.getLogger(__name__)

TOKEN_VARIABLE = access.TOKEN
OLDEST_SERVER = (2, 9, 10)

LOG, JOBS, TRANSCRIPTS, WAKE = streams.LOG, streams.JOBS, streams.TRANSCRIPTS, streams.WAKE
OBJECTS = streams.OBJECTS

CLUSTER_REPLICAS = 3
# How long a cluster that is starting may take to elect a leader and find room for the streams.
ELECTION_SECONDS = 120.0
# A reader that hears nothing for this long asks whether its consumer's server is still there.
QUIET_SECONDS = 2.0
# The client's default takes minutes to notice a server that vanished without closing the socket.
PING_SECONDS = 10

READ_AHEAD = 1000

# From 2.11 a cluster has a code of its own for an append that lost a race.
_WRONG_SEQUENCE = (10071, 10164)
# A cluster is still storing an earlier try of the same message.
_DUPLICATE_IN_FLIGHT = 10158
# The limits of the account, and of the server.
_OUT_OF_ROOM = (10002, 10023, 10047)


class BusDown(NightcrewError):
    pass


class Rewound(NightcrewError):
    """The bus no longer has what a reader has read."""

    def __init__(self, address: str) -> None:
        super().__init__(
            f"The bus at {address} has lost records, as after a power cut or with a new disk. "
            "Run the command again, to go on from what is left."
        )


class Overtaken(Exception):
    """Another writer appended first. What this one believed is out of date."""


class Bus:
    def __init__(self, client: Client, address: str, patience: float | None) -> None:
        self.client = client
        self.address = address
        # The client has no public way to what the server said of itself.
        self._greeting = client._server_info
        self.clustered = bool(self._greeting.get("cluster"))
        self.js = Clustered(client) if self.clustered else client.jetstream()
        self._patience, self._replicas = patience, 1
        # Set at the next reconnection, and then replaced. The server may have lost anything.
        self.reconnection = asyncio.Event()

    async def insist(self, operation: Callable[[], Awaitable[T]]) -> T:
        """Repeat an operation that is safe to repeat, until the server has done it."""
        began, pause = time.monotonic(), 0.05
        while True:
            try:
                return await cancellable(operation())
            except (nats.errors.Error, TimeoutError) as error:
                if _lacks_a_stream(error):
                    # The server has come back with an empty store, or is behind its cluster.
                    # nats-server 2.9 can hang when several clients create one stream at once.
                    await asyncio.sleep(0 if self.clustered else random.random())
                    await self.provide_streams()
                elif _is_refusal(error):
                    raise
                waited = time.monotonic() - began
                if self.client.is_closed or (self._patience and waited > self._patience):
                    raise BusDown(self._trouble(error)) from error
                if pause >= 1:
                    log.warning("waiting for the bus: %s", self._trouble(error))
            await asyncio.sleep(pause)
            pause = min(pause * 2, 2.0)

    async def provide_streams(self) -> None:
        """If it fails, the next operation that lacks a stream tries again."""
        with suppress(nats.errors.Error, TimeoutError):
            await cancellable(streams.provide(self.js, self._replicas))

    def _trouble(self, error: Exception) -> str:
        if _code(error) in _OUT_OF_ROOM:
            return (
                f"The bus at {self.address} is at its storage limit. Raise max_file_store in the "
                "server's settings, or free some with `nightcrew clean`, and restart the server. "
                "Unset, that limit is 75% of the space that was free when the server started."
            )
        return (
            f"The bus at {self.address} does not answer ({str(error) or 'timeout'}). "
            "Check that nats-server is running and has disk space."
        )

    async def publish(
        self, subject: str, data: bytes, key: str | None = None, *, replacing: bool = False
    ) -> int:
        headers = {"Nats-Msg-Id": key or uuid.uuid4().hex}
        if replacing:
            headers["Nats-Rollup"] = "sub"
        return (await self.insist(lambda: self.js.publish(subject, data, headers=headers))).seq

    async def append(self, stream: str, subject: str, data: bytes, after: int) -> int:
        """Publish only if `after` is still the sequence of the subject's last message."""
        key = uuid.uuid4().hex
        headers = {"Nats-Msg-Id": key, "Nats-Expected-Last-Subject-Sequence": str(after)}
        try:
            return (await self.insist(lambda: self.js.publish(subject, data, headers=headers))).seq
        except nats.js.errors.APIError as error:
            if error.err_code not in _WRONG_SEQUENCE:
                raise
        # The writer that came first may be this one, in a try whose confirmation was lost.
        last = await self.last(stream, subject)
        if last and last.seq and (last.headers or {}).get("Nats-Msg-Id") == key:
            return last.seq
        raise Overtaken

    async def last(self, stream: str, subject: str) -> api.RawStreamMsg | None:
        try:
            return await self.insist(lambda: self.js.get_last_msg(stream, subject))
        except nats.js.errors.NotFoundError:
            return None

    async def next(self, stream: str, subject: str, after: int) -> api.RawStreamMsg | None:
        try:
            return await self.insist(lambda: self.js.get_msg(stream, after + 1, subject, next=True))
        except nats.js.errors.NotFoundError:
            return None

    async def holds(self, stream: str, subject: str, sequence: int, data: bytes | None) -> bool:
        """Whether this message is still there. Without `data`, any of that sequence will do."""
        found = await self.next(stream, subject, sequence - 1)
        return bool(found and found.seq == sequence and data in (None, found.data or b""))

    async def purge(self, stream: str, subject: str, up_to: int | None = None) -> None:
        below = None if up_to is None else up_to + 1
        await self.insist(lambda: self.js.purge_stream(stream, seq=below, subject=subject))

    async def standing(self, stream: str, subjects: str | None = None) -> api.StreamState:
        info = await self.insist(lambda: self.js.stream_info(stream, subjects_filter=subjects))
        return info.state

    async def last_sequence(self, stream: str, subject: str) -> int:
        message = await self.last(stream, subject)
        return (message and message.seq) or 0

    async def subjects(self, stream: str, pattern: str) -> list[str]:
        return list((await self.standing(stream, pattern)).subjects or ())

    async def read(
        self, stream: str, subject: str, after: int = 0
    ) -> AsyncGenerator[tuple[int, bytes]]:
        """Every message past `after`, in order and once each, then new ones as they come.

        Raises `Rewound` if the server comes back without the last of them.
        """
        connection, data = self.client.stats["reconnects"], None
        while True:
            doubtful = after and connection != self.client.stats["reconnects"]
            connection = self.client.stats["reconnects"]
            if doubtful and not await self.holds(stream, subject, after, data):
                raise Rewound(self.address)
            config = api.ConsumerConfig(
                deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=after + 1
            )
            # The client's own way of waiting for a message makes two tasks for each.
            arrived: asyncio.Queue[Msg] = asyncio.Queue(READ_AHEAD)
            subscription = await self.insist(
                lambda config=config, take=arrived.put: self.js.subscribe(  # type: ignore[misc]
                    subject, cb=take, stream=stream, config=replace(config), ordered_consumer=True
                )
            )
            heard = time.monotonic()
            try:
                # A restarted server has forgotten the consumer, which the client is slow to see.
                while connection == self.client.stats["reconnects"]:
                    try:
                        async with asyncio.timeout(0.5 if arrived.empty() else None):
                            message = await arrived.get()
                    except TimeoutError:
                        if self.client.is_closed:
                            raise BusDown(f"The connection to {self.address} is closed.") from None
                        if not self.client.is_connected:
                            await self.insist(lambda: self.client.flush(timeout=1))
                        elif self.clustered and time.monotonic() - heard > QUIET_SECONDS:
                            if not await cancellable(is_served(subscription)):
                                break
                            heard = time.monotonic()
                        continue
                    if connection != self.client.stats["reconnects"]:
                        break
                    if (sequence := message.metadata.sequence.stream) > after:
                        after, data = sequence, message.data
                        yield sequence, data
                        heard = time.monotonic()
            finally:
                with suppress(nats.errors.Error):
                    await subscription.unsubscribe()

    async def read_all(self, stream: str, subject: str, after: int = 0) -> tuple[int, list[bytes]]:
        """The sequence of the subject's last message, and those up to it that are past `after`."""
        end, found = await self.last_sequence(stream, subject), []
        if end < after:
            raise Rewound(self.address)
        if end > after:
            async with aclosing(self.read(stream, subject, after)) as messages:
                async for sequence, data in messages:
                    found.append(data)
                    if sequence >= end:
                        return sequence, found
        return after, found

    async def works(self) -> bool:
        """Whether JetStream answers now. A server turns it off for good when a write fails."""
        try:
            await cancellable(self.js.stream_info(LOG))
        except (nats.errors.Error, TimeoutError):
            return False
        return True

    async def _create_streams(self, replicas: int | None) -> None:
        replicas = self._replicas = replicas or (CLUSTER_REPLICAS if self.clustered else 1)
        if replicas > 1 and not self.clustered:
            raise NightcrewError(
                f"{access.REPLICAS} is {replicas}, but the server at {self.address} is in no "
                "cluster. Unset it, or start the server as one of a cluster."
            )
        # A cluster with no leader does not answer at all, so asking again soon is quicker.
        js = self.client.jetstream(timeout=ANSWER_SECONDS) if self.clustered else self.js
        began, told = time.monotonic(), False
        while True:
            try:
                return await cancellable(streams.provide(js, replicas))
            except (nats.errors.Error, TimeoutError) as error:
                cause = getattr(error, "description", None) or str(error) or "timeout"
                if _code(error) in _OUT_OF_ROOM and not self.clustered:
                    raise BusDown(self._trouble(error)) from error
                if not (self.clustered and self._greeting.get("jetstream")):
                    raise BusDown(
                        f"JetStream is not available at {self.address} ({cause}). "
                        "Start the server with `nats-server -js`, and allow it for the account."
                    ) from error
                waited = time.monotonic() - began
                if waited > min(self._patience or ELECTION_SECONDS, ELECTION_SECONDS):
                    raise BusDown(
                        f"The cluster at {self.address} cannot keep {replicas} replicas ({cause}). "
                        f"Start its other servers, or lower {access.REPLICAS}."
                    ) from error
                if waited > 1 and not told:
                    log.warning("waiting for the cluster to keep %d replicas: %s", replicas, cause)
                    told = True
            await asyncio.sleep(0.2)


@asynccontextmanager
async def connect(
    url: str, token: str | None = None, *, patience: float | None = None
) -> AsyncIterator[Bus]:
    """Connect, or fail at once. Later outages are waited out, for `patience` seconds if given.

    `token` is a private server's, to which the settings in the environment do not apply.
    """
    settings = access.BusAccess({"token": token}) if token else access.from_environment()
    servers = [server.strip() for server in url.split(",") if server.strip()]
    if not servers:
        raise NightcrewError("--nats names no server. Write it like nats://localhost:4222.")
    address, client = _without_credentials(servers[0]), Client()
    problems: list[Exception] = []
    bus: Bus | None = None

    async def note(error: Exception) -> None:
        # That one server of several is down says less than why another turned this process away.
        if not (problems and isinstance(error, ConnectionRefusedError)):
            problems[:] = [error]
        log.debug("bus: %r", error)

    async def reconnected() -> None:
        if bus:
            bus.reconnection.set()
            bus.reconnection = asyncio.Event()

    try:
        try:
            await client.connect(
                servers,
                error_cb=note,
                reconnected_cb=reconnected,
                max_reconnect_attempts=1,
                reconnect_time_wait=0.1,  # type: ignore[arg-type]
                connect_timeout=5,
                ping_interval=PING_SECONDS,
                **settings.options,
            )
            if not client.is_connected:
                # Under TLS 1.3 a refused certificate can look like a plain end of the stream.
                raise ConnectionResetError("the server hung up")
        except (nats.errors.Error, OSError, ValueError) as error:
            cause = problems[0] if problems else error
            raise BusDown(
                f"Cannot reach the bus at {address} ({str(cause) or type(cause).__name__}). "
                + access.advice(cause)
            ) from error
        client.options["max_reconnect_attempts"] = -1
        bus = Bus(client, address, patience)
        version = client.connected_server_version
        if (version.major, version.minor, version.patch) < OLDEST_SERVER:
            raise NightcrewError(
                f"The server at {address} is nats-server {version.major}.{version.minor}."
                f"{version.patch}. Upgrade it to {'.'.join(map(str, OLDEST_SERVER))} or newer."
            )
        await bus._create_streams(settings.replicas)
        yield bus
    finally:
        if client.is_connected or client.is_reconnecting:
            with suppress(nats.errors.Error, OSError):
                await client.close()


def _code(error: Exception) -> int | None:
    return error.err_code if isinstance(error, nats.js.errors.APIError) else None


def _lacks_a_stream(error: Exception) -> bool:
    return _code(error) == NO_SUCH_STREAM or isinstance(error, nats.js.errors.NoStreamResponseError)


def _is_refusal(error: Exception) -> bool:
    """The server understood and said no. Anything else is an outage or a full disk."""
    if not isinstance(error, nats.js.errors.APIError):
        return False
    return 0 < (error.code or 0) < 500 and error.err_code not in (
        _DUPLICATE_IN_FLIGHT,
        *_OUT_OF_ROOM,
    )


def _without_credentials(url: str) -> str:
    scheme, separator, rest = url.rpartition("://")
    return scheme + separator + rest.rpartition("@")[2]
