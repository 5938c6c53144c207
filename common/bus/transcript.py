"""A job's transcript. Each append names the one before it, so only one holder can continue it."""

import asyncio

import msgspec

from common.bus.connection import TRANSCRIPTS, Bus, Overtaken
from common.bus.objects import STEP, pack, unpack
from common.domain.protocol.steps import Step, TakenOver

_decoder: msgspec.json.Decoder[Step] = msgspec.json.Decoder(Step)


async def jobs(bus: Bus, run: str) -> list[str]:
    """Those that have a transcript."""
    subjects = await bus.subjects(TRANSCRIPTS, f"nightcrew.transcript.{run}.*")
    return [subject.rpartition(".")[2] for subject in subjects]


class Transcript:
    def __init__(self, bus: Bus, run: str, job: str) -> None:
        self._bus, self._run = bus, run
        self._subject = f"nightcrew.transcript.{run}.{job}"
        self._last = 0
        # A program's last call may be stored while the program's own end is.
        self._appending = asyncio.Lock()

    async def read(self) -> list[Step]:
        return (await self._read())[1]

    async def take_over(self, epoch: int) -> list[Step]:
        """Shut earlier holders out, and return what they left."""
        while True:
            self._last, steps = await self._read()
            if any(isinstance(step, TakenOver) and step.epoch > epoch for step in steps):
                raise Overtaken
            try:
                await self.append(TakenOver(epoch))
            except Overtaken:
                continue
            return steps

    async def append(self, step: Step) -> None:
        data = await pack(self._bus, self._run, step, STEP)
        async with self._appending:
            self._last = await self._bus.append(TRANSCRIPTS, self._subject, data, self._last)

    async def _read(self) -> tuple[int, list[Step]]:
        end, payloads = await self._bus.read_all(TRANSCRIPTS, self._subject)
        return end, [_decoder.decode(await unpack(self._bus, payload)) for payload in payloads]
