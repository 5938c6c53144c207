"""The work queues. A delivery is a lease: it lasts for as long as its holder heartbeats."""

import asyncio
import logging
from contextlib import suppress
from functools import partial
from typing import get_args

import msgspec
import nats.errors
import nats.js.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import api

from common.bus import access
from common.bus.connection import JOBS, Bus
from common.bus.objects import Lost, pack, unpack
from common.domain.protocol.jobs import Queue, Ticket, queue_of

log = logging.getLogger(__name__)

LEASE_SECONDS = 10.0
PULL_SECONDS = 1
CLOSE_SECONDS = 1.0

# The server says when a request expires, unless it has died meanwhile.
_ANSWER_SECONDS = PULL_SECONDS + 0.5
_ONE_JOB = msgspec.json.encode({"batch": 1, "expires": PULL_SECONDS * 10**9})
_decoder = msgspec.json.Decoder(Ticket)


async def post(bus: Bus, ticket: Ticket) -> None:
    subject = f"nightcrew.jobs.{queue_of(ticket.job)}.{ticket.run}"
    key = f"{ticket.run}.{ticket.job.id}.{ticket.number}"
    await bus.publish(subject, await pack(bus, ticket.run, ticket), key)


async def tickets(bus: Bus, run: str) -> set[tuple[str, int]]:
    """The job and the number of each that a run has on the queues."""
    found, after = set[tuple[str, int]](), 0
    while (message := await bus.next(JOBS, f"nightcrew.jobs.*.{run}", after)) and message.seq:
        after = message.seq
        if ticket := await _read(bus, message.data or b""):
            found.add((ticket.job.id, ticket.number))
    return found


async def provide_all(bus: Bus) -> None:
    """A stream that has lost jobs which it had handed out would skip new ones, and is made anew."""
    while True:
        positions = [(await _provide(bus, queue)).delivered for queue in get_args(Queue)]
        if max(p.stream_seq if p else 0 for p in positions) <= (await bus.standing(JOBS)).last_seq:
            return
        log.warning("the queues have lost their latest jobs, and are made anew")
        await bus.insist(partial(bus.js.delete_stream, JOBS))


async def made_at(bus: Bus) -> float:
    created = (await bus.insist(partial(bus.js.stream_info, JOBS))).created
    return created.timestamp() if created else 0.0


async def _provide(bus: Bus, queue: Queue) -> api.ConsumerInfo:
    config = api.ConsumerConfig(
        durable_name=queue,
        filter_subject=f"nightcrew.jobs.{queue}.>",
        ack_wait=LEASE_SECONDS,
        # The server's default would stop handing out jobs once 1,000 were being worked on.
        max_ack_pending=-1,
        max_waiting=10_000,
    )

    async def provide() -> api.ConsumerInfo:
        try:
            info: api.ConsumerInfo = await bus.js.consumer_info(JOBS, queue)
        except nats.js.errors.NotFoundError:
            info = await bus.js.add_consumer(JOBS, config)
        return info

    return await bus.insist(provide)


async def _read(bus: Bus, payload: bytes) -> Ticket | None:
    try:
        return _decoder.decode(await unpack(bus, payload))
    except (Lost, ValueError, msgspec.DecodeError):
        return None


class Delivery:
    """A lost heartbeat or acknowledgement only means a redelivery, which a claim sorts out."""

    def __init__(self, message: Msg, ticket: Ticket) -> None:
        self.ticket = ticket
        self.sequence = message.metadata.sequence.stream
        self._message, self._lost = message, False

    async def is_lost(self, bus: Bus) -> bool:
        """If the bus has lost it, its sequence and its job's id may be another's by now."""
        message = self._message
        self._lost = not await bus.holds(JOBS, message.subject, self.sequence, message.data)
        return self._lost

    async def heartbeat(self) -> None:
        with suppress(nats.errors.Error):
            await self._message.in_progress()

    async def done(self) -> None:
        if not self._lost:
            with suppress(nats.errors.Error):
                await self._message.ack()

    async def put_back(self) -> None:
        await _put_back(self._message)


class Inbox:
    """One process's end of a queue. It keeps no job that nobody is waiting for.

    The client's own `fetch` buffers a job that comes late, or as it is cancelled, and such a job
    would be lost to everyone until its lease ran out.
    """

    _subscription: Subscription

    def __init__(self, bus: Bus, queue: Queue) -> None:
        self._bus, self._requests = bus, f"{api.DEFAULT_PREFIX}.CONSUMER.MSG.NEXT.{JOBS}.{queue}"
        self._wanted: asyncio.Future[Msg] | None = None
        self._abandoned: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, bus: Bus, queue: Queue) -> "Inbox":
        await _provide(bus, queue)
        inbox = cls(bus, queue)
        inbox._subscription = await bus.client.subscribe(bus.client.new_inbox(), cb=inbox._receive)
        return inbox

    async def next(self) -> Delivery:
        while True:
            while not (message := await self._pull()):
                await asyncio.sleep(0.02)
            try:
                if ticket := await _read(self._bus, message.data):
                    return Delivery(message, ticket)
            except asyncio.CancelledError:
                await _put_back(message)
                raise
            # A newer release may have posted it, and may serve this queue too.
            log.error("cannot read a job on %s, and leaves it to others", message.subject)
            with suppress(nats.errors.Error):
                await message.nak(delay=LEASE_SECONDS)

    async def aclose(self) -> None:
        """See the last request out. A job that was sent as it was withdrawn would be dropped."""
        # A private bus ends with its roles, and a person is waiting for that.
        if self._abandoned and not access.is_private():
            await self._abandoned
        with suppress(nats.errors.Error, TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                await self._subscription.drain()  # type: ignore[no-untyped-call]
        if self._abandoned:
            self._abandoned.cancel()

    async def _pull(self) -> Msg | None:
        if not self._bus.client.is_connected:
            return None
        self._wanted = asyncio.get_running_loop().create_future()
        try:
            with suppress(nats.errors.Error):
                reply = self._subscription.subject
                await self._bus.client.publish(self._requests, _ONE_JOB, reply)
                await asyncio.wait([self._wanted], timeout=_ANSWER_SECONDS)
        except asyncio.CancelledError:
            self._abandoned = asyncio.create_task(self._decline(self._wanted))
            raise
        return self._take()

    async def _decline(self, wanted: "asyncio.Future[Msg]") -> None:
        await asyncio.wait([wanted], timeout=_ANSWER_SECONDS)
        if message := self._take():
            await _put_back(message)

    def _take(self) -> Msg | None:
        wanted, self._wanted = self._wanted, None
        message = wanted.result() if wanted and wanted.done() else None
        return message if message and message.reply else None

    async def _receive(self, message: Msg) -> None:
        """A message with no address for an acknowledgement is the server's word on a request."""
        if self._wanted and not self._wanted.done():
            self._wanted.set_result(message)
        elif message.reply:
            await _put_back(message)


async def _put_back(message: Msg) -> None:
    with suppress(nats.errors.Error):
        await message.nak()
