"""Messages between schedulers, the holders of jobs and submitters. None of them is stored."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
import nats.errors
from nats.aio.msg import Msg

from common.bus.cancellation import cancellable
from common.bus.connection import Bus
from common.bus.log import Log
from common.bus.objects import pack, unpack
from common.domain.mission.mission import Mission
from common.domain.protocol.requests import Admission, LetGo, SchedulerReply, SchedulerRequest

ASK_SECONDS = 3.0
# A scheduler that is silent for this long is replaced. One that has died is missed at once.
SILENCE_SECONDS = 10.0

_asks: msgspec.json.Decoder[SchedulerRequest] = msgspec.json.Decoder(SchedulerRequest)
_answers: msgspec.json.Decoder[SchedulerReply] = msgspec.json.Decoder(SchedulerReply)
_recalls = msgspec.json.Decoder(list[tuple[str, int]])


async def _request(bus: Bus, subject: str, data: bytes, seconds: float) -> Msg:
    return await cancellable(bus.client.request(subject, data, timeout=seconds))


async def ask(bus: Bus, run: str, question: SchedulerRequest) -> SchedulerReply:
    """Ask until a scheduler answers, or the run turns out to be at rest."""
    data, pause = msgspec.json.encode(question), 0.01
    while True:
        try:
            message = await _request(bus, f"nightcrew.ask.{run}", data, ASK_SECONDS)
        except (nats.errors.Error, TimeoutError):
            # A run comes to rest only with every ticket void, and no scheduler will say so.
            if not await Log(bus, run).wake_mark():
                return LetGo(obsolete=True)
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.5)
        else:
            return _answers.decode(await unpack(bus, message.data))


async def reply(bus: Bus, run: str, to: str, answer: SchedulerReply) -> None:
    data = await pack(bus, run, answer)
    with suppress(nats.errors.Error):
        await bus.client.publish(to, data)


async def is_scheduled(bus: Bus, run: str) -> bool:
    try:
        await _request(bus, f"nightcrew.ask.{run}", b"", SILENCE_SECONDS)
    except (nats.errors.Error, TimeoutError):
        return False
    return True


@asynccontextmanager
async def listening(
    bus: Bus, run: str, heard: Callable[[SchedulerRequest, str], None]
) -> AsyncIterator[None]:
    """Be the run's scheduler: `heard` gets each ask with the address for its answer."""

    async def receive(message: Msg) -> None:
        if message.data:
            heard(_asks.decode(message.data), message.reply)
        else:
            await message.respond(b"")

    subscription = await bus.client.subscribe(f"nightcrew.ask.{run}", cb=receive)
    try:
        yield
    finally:
        with suppress(nats.errors.Error):
            await subscription.unsubscribe()


async def recall(bus: Bus, run: str, tickets: list[tuple[str, int]]) -> None:
    """Tell holders to stop. One that misses this is refused its next ask, or its result."""
    with suppress(nats.errors.Error):
        await bus.client.publish(f"nightcrew.recall.{run}", msgspec.json.encode(tickets))


async def on_recall(bus: Bus, heard: Callable[[str, str, int], None]) -> None:
    """`heard` gets the run, the job and the number of each ticket that is void."""

    async def receive(message: Msg) -> None:
        for job, number in _recalls.decode(message.data):
            heard(message.subject.rpartition(".")[2], job, number)

    await bus.client.subscribe("nightcrew.recall.*", cb=receive)


async def enquire(bus: Bus, role: str, mission: Mission) -> Admission | None:
    """What a process of this role would say to the mission. None if none is there to ask."""
    subject, data = f"nightcrew.enquiry.{role}", msgspec.json.encode(mission)
    try:
        message = await _request(bus, subject, data, ASK_SECONDS)
    except (nats.errors.Error, TimeoutError):
        return None
    return msgspec.json.decode(message.data, type=Admission)


async def on_enquiry(bus: Bus, role: str, consider: Callable[[Mission], Admission]) -> None:
    async def receive(message: Msg) -> None:
        try:
            admission = consider(msgspec.json.decode(message.data, type=Mission))
        except msgspec.DecodeError as error:
            admission = Admission(
                f"The fleet's {role} cannot read this mission ({error}). "
                "Submit it with the version of nightcrew that the fleet runs."
            )
        await message.respond(msgspec.json.encode(admission))

    await bus.client.subscribe(f"nightcrew.enquiry.{role}", queue=role, cb=receive)
    await bus.insist(bus.client.flush)
