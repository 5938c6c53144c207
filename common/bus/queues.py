"""The work queues. A delivery is a lease: it lasts for as long as its holder heartbeats."""

import asyncio
from contextlib import suppress

import msgspec
import nats.errors
import nats.js.errors
from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.js import api

from common.bus import access
from common.bus.connection import JOBS, Bus
from common.bus.objects import pack, unpack
from common.jobs import Queue, Ticket, queue_of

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


class Delivery:
    """A lost heartbeat or acknowledgement only means a redelivery, which a claim sorts out."""

    def __init__(self, message: Msg, ticket: Ticket) -> None:
        self.ticket = ticket
        self.sequence = message.metadata.sequence.stream
        self._message = message

    async def heartbeat(self) -> None:
        with suppress(nats.errors.Error):
            await self._message.in_progress()

    async def done(self) -> None:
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
        config = api.ConsumerConfig(
            durable_name=queue,
            filter_subject=f"nightcrew.jobs.{queue}.>",
            ack_wait=LEASE_SECONDS,
            # The server's default would stop handing out jobs once 1,000 were being worked on.
            max_ack_pending=-1,
            max_waiting=10_000,
        )

        async def provide() -> None:
            try:
                await bus.js.consumer_info(JOBS, queue)
            except nats.js.errors.NotFoundError:
                await bus.js.add_consumer(JOBS, config)

        await bus.insist(provide)
        inbox = cls(bus, queue)
        inbox._subscription = await bus.client.subscribe(bus.client.new_inbox(), cb=inbox._receive)
        return inbox

    async def next(self) -> Delivery:
        while not (message := await self._pull()):
            await asyncio.sleep(0.02)
        try:
            return Delivery(message, _decoder.decode(await unpack(self._bus, message.data)))
        except asyncio.CancelledError:
            await _put_back(message)
            raise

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
