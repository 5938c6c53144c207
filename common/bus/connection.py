"""A connection to the bus that rides out restarts of the server."""

import asyncio
import logging
import os
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import nats.errors
import nats.js.errors
from nats.aio.client import Client
from nats.js import api

from common.errors import NightcrewError

T = TypeVar("T")
log = logging.getLogger(__name__)

TOKEN_VARIABLE = "NIGHTCREW_NATS_TOKEN"
OLDEST_SERVER = (2, 9, 10)

LOG, JOBS, TRANSCRIPTS, WAKE = (f"NIGHTCREW_{n}" for n in ("LOG", "JOBS", "TRANSCRIPTS", "WAKE"))
OBJECTS = "nightcrew"
_STREAMS = (
    api.StreamConfig(name=LOG, subjects=["nightcrew.log.>"]),
    api.StreamConfig(name=TRANSCRIPTS, subjects=["nightcrew.transcript.>"]),
    api.StreamConfig(name=WAKE, subjects=["nightcrew.wake.>"], max_msgs_per_subject=1),
    api.StreamConfig(
        name=JOBS, subjects=["nightcrew.jobs.>"], retention=api.RetentionPolicy.WORK_QUEUE
    ),
)
_WRONG_SEQUENCE = 10071


class BusDown(NightcrewError):
    pass


class Overtaken(Exception):
    """Another writer appended first. What this one believed is out of date."""


class Bus:
    def __init__(self, client: Client, address: str, patience: float | None) -> None:
        self.client = client
        self.js = client.jetstream()
        self.address = address
        self._patience = patience

    async def insist(self, operation: Callable[[], Awaitable[T]]) -> T:
        """Repeat an operation that is safe to repeat, until the server has done it."""
        began, pause = time.monotonic(), 0.05
        while True:
            try:
                return await operation()
            except (nats.errors.Error, TimeoutError) as error:
                # The server understood and said no. Anything else is an outage or a full disk.
                if isinstance(error, nats.js.errors.APIError) and 0 < (error.code or 0) < 500:
                    raise
                waited = time.monotonic() - began
                if self.client.is_closed or (self._patience and waited > self._patience):
                    raise BusDown(
                        f"The bus at {self.address} does not answer ({error or 'timeout'}). "
                        "Check that nats-server is running and has disk space."
                    ) from error
                if pause >= 1:
                    log.warning("waiting for the bus: %r", error)
            await asyncio.sleep(pause)
            pause = min(pause * 2, 2.0)

    async def publish(self, subject: str, data: bytes, key: str | None = None) -> int:
        headers = {"Nats-Msg-Id": key or uuid.uuid4().hex}
        return (await self.insist(lambda: self.js.publish(subject, data, headers=headers))).seq

    async def append(self, stream: str, subject: str, data: bytes, after: int) -> int:
        """Publish only if `after` is still the sequence of the subject's last message."""
        key = uuid.uuid4().hex
        headers = {"Nats-Msg-Id": key, "Nats-Expected-Last-Subject-Sequence": str(after)}
        try:
            return (await self.insist(lambda: self.js.publish(subject, data, headers=headers))).seq
        except nats.js.errors.APIError as error:
            if error.err_code != _WRONG_SEQUENCE:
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

    async def last_sequence(self, stream: str, subject: str) -> int:
        message = await self.last(stream, subject)
        return (message and message.seq) or 0

    async def subjects(self, stream: str, pattern: str) -> list[str]:
        info = await self.insist(lambda: self.js.stream_info(stream, subjects_filter=pattern))
        return list(info.state.subjects or ())

    async def read(
        self, stream: str, subject: str, after: int = 0
    ) -> AsyncGenerator[tuple[int, bytes]]:
        """Every message past `after`, in order and once each, then new ones as they come."""
        while True:
            connection = self.client.stats["reconnects"]
            config = api.ConsumerConfig(
                deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=after + 1
            )
            subscription = await self.insist(
                lambda config=config: self.js.subscribe(  # type: ignore[misc]
                    subject, stream=stream, config=config, ordered_consumer=True
                )
            )
            try:
                # A restarted server has forgotten the consumer, which the client is slow to see.
                while connection == self.client.stats["reconnects"]:
                    try:
                        message = await subscription.next_msg(timeout=0.5)
                    except TimeoutError:
                        if not self.client.is_connected:
                            await self.insist(self._probe)
                        continue
                    except nats.errors.ConnectionClosedError as error:
                        raise BusDown(f"The connection to {self.address} is closed.") from error
                    if (sequence := message.metadata.sequence.stream) > after:
                        after = sequence
                        yield sequence, message.data
            finally:
                with suppress(nats.errors.Error):
                    await subscription.unsubscribe()

    async def works(self) -> bool:
        """Whether JetStream answers now. A server turns it off for good when a write fails."""
        try:
            await self.js.stream_info(LOG)
        except (nats.errors.Error, TimeoutError):
            return False
        return True

    async def _probe(self) -> None:
        await self.client.flush(timeout=1)

    async def _create_streams(self) -> None:
        present = {info.config.name for info in await self.js.streams_info()}
        for config in _STREAMS:
            if config.name not in present:
                await self.js.add_stream(config)
        if f"OBJ_{OBJECTS}" not in present:
            await self.js.create_object_store(OBJECTS)


@asynccontextmanager
async def connect(
    url: str, token: str | None = None, *, patience: float | None = None
) -> AsyncIterator[Bus]:
    """Connect, or fail at once. Later outages are waited out, for `patience` seconds if given."""
    address, client = _without_credentials(url), Client()
    problems: list[Exception] = []

    async def note(error: Exception) -> None:
        problems[:] = [error]
        log.debug("bus: %r", error)

    try:
        await client.connect(
            url.split(","),
            token=token or os.environ.get(TOKEN_VARIABLE),
            error_cb=note,
            max_reconnect_attempts=1,
            reconnect_time_wait=0.1,  # type: ignore[arg-type]
            connect_timeout=5,
        )
    except (nats.errors.Error, OSError, ValueError) as error:
        cause = problems[0] if problems else error
        raise BusDown(
            f"Cannot reach the bus at {address} ({cause or 'timeout'}). Start one with "
            f"`nats-server -js`, or correct --nats and {TOKEN_VARIABLE}."
        ) from error
    client.options["max_reconnect_attempts"] = -1
    bus = Bus(client, address, patience)
    try:
        version = client.connected_server_version
        if (version.major, version.minor, version.patch) < OLDEST_SERVER:
            raise NightcrewError(
                f"The server at {address} is nats-server {version.major}.{version.minor}."
                f"{version.patch}. Upgrade it to {'.'.join(map(str, OLDEST_SERVER))} or newer."
            )
        try:
            await bus._create_streams()
        except (nats.errors.Error, TimeoutError) as error:
            raise BusDown(
                f"JetStream is not available at {address} ({error or 'timeout'}). "
                "Start the server with `nats-server -js`."
            ) from error
        yield bus
    finally:
        with suppress(nats.errors.Error, OSError):
            await client.close()


def _without_credentials(url: str) -> str:
    first = url.split(",")[0]
    scheme, separator, rest = first.rpartition("://")
    return scheme + separator + rest.rpartition("@")[2]
