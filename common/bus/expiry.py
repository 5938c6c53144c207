"""Removes a run's transcripts and bundles from the bus. Its log stays."""

import base64
from collections.abc import Container
from contextlib import suppress

import nats.js.errors

from common.bus import objects
from common.bus.connection import LOG, OBJECTS, TRANSCRIPTS, Bus

_STORE, _META, _CHUNKS = f"OBJ_{OBJECTS}", f"$O.{OBJECTS}.M.", f"$O.{OBJECTS}.C."


async def purge(bus: Bus, run: str, spared: Container[str]) -> None:
    """`spared` are objects to keep, beside those that are entries of the log."""

    async def remove(stream: str, subject: str) -> None:
        await bus.insist(lambda: bus.js.purge_stream(stream, subject=subject))

    await remove(TRANSCRIPTS, f"nightcrew.transcript.{run}.>")
    for subject in await bus.subjects(_STORE, f"{_META}*"):
        owner, _, name = (
            base64.urlsafe_b64decode(subject.removeprefix(_META)).decode().partition("/")
        )
        if owner == run and name not in spared and not name.startswith(objects.ENTRY):
            if info := await objects.describe(bus, run, name):
                await remove(_STORE, f"{_CHUNKS}{info.nuid}")
            await remove(_STORE, subject)


async def sizes(bus: Bus) -> dict[str, int]:
    """The bytes of one copy of each kind of thing on the bus."""
    found = {}
    for kind, stream in (("logs", LOG), ("transcripts", TRANSCRIPTS), ("bundles", _STORE)):
        with suppress(nats.js.errors.NotFoundError):
            info = await bus.insist(lambda stream=stream: bus.js.stream_info(stream))  # type: ignore[misc]
            found[kind] = info.state.bytes
    return found
