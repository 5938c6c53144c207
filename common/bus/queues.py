"""The work queues. A delivery is a lease: it lasts for as long as its holder heartbeats."""

import asyncio
from contextlib import suppress

import msgspec
import nats.errors
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api

from common.bus.connection import JOBS, Bus
from common.bus.objects import pack, unpack
from common.jobs import Queue, Ticket, queue_of

LEASE_SECONDS = 10.0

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
        with suppress(nats.errors.Error):
            await self._message.nak()


class Inbox:
    """One process's end of a queue."""

    def __init__(self, bus: Bus, subscription: JetStreamContext.PullSubscription) -> None:
        self._bus, self._subscription = bus, subscription

    @classmethod
    async def open(cls, bus: Bus, queue: Queue) -> "Inbox":
        # The server's default would stop handing out jobs once 1,000 were being worked on.
        config = api.ConsumerConfig(ack_wait=LEASE_SECONDS, max_ack_pending=-1, max_waiting=10_000)
        subject = f"nightcrew.jobs.{queue}.>"
        subscription = await bus.insist(
            lambda: bus.js.pull_subscribe(subject, queue, stream=JOBS, config=config)
        )
        return cls(bus, subscription)

    async def next(self) -> Delivery:
        while True:
            try:
                (message,) = await self._subscription.fetch(1, timeout=2)
            except (nats.errors.Error, TimeoutError):
                await asyncio.sleep(0.02)
            else:
                return Delivery(message, _decoder.decode(await unpack(self._bus, message.data)))
