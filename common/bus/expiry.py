"""Removes a run's transcripts and bundles from the bus. Its log stays."""

from collections.abc import Container

from common.bus import objects
from common.bus.connection import LOG, TRANSCRIPTS, Bus
from common.bus.streams import STORE


async def purge(bus: Bus, run: str, spared: Container[str]) -> None:
    """`spared` are objects to keep, beside those that are entries of the log."""
    await bus.purge(TRANSCRIPTS, f"nightcrew.transcript.{run}.>")
    for name in await objects.names(bus, run):
        if name not in spared and not name.startswith(objects.ENTRY):
            await objects.remove(bus, run, name)


async def sizes(bus: Bus) -> dict[str, int]:
    """The bytes of one copy of each kind of thing on the bus."""
    kinds = {"logs": LOG, "transcripts": TRANSCRIPTS, "bundles": STORE}
    return {kind: (await bus.standing(stream)).bytes for kind, stream in kinds.items()}
