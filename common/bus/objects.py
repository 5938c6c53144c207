"""The object store: git bundles, and any value too large for one message."""

import asyncio
import io
import uuid
from typing import IO, Any, cast

import msgspec
import nats.js.errors
from nats.js import api
from nats.js.object_store import ObjectStore

from common.bus.connection import OBJECTS, Bus
from common.errors import NightcrewError

# How the names of large values begin. Those of a transcript expire with it.
ENTRY, STEP = "value-", "step-"

_ELSEWHERE = b"@"
# A download slower than this has stalled, as it does when the server restarts under it.
_SLOWEST_BYTES_PER_SECOND = 1_000_000


def _store(bus: Bus) -> ObjectStore:
    return ObjectStore(name=OBJECTS, stream=f"OBJ_{OBJECTS}", js=bus.js)


async def label(bus: Bus, run: str, name: str) -> str | None:
    """The label that an object was stored with, or None if there is no such object."""
    info = await describe(bus, run, name)
    return None if info is None else info.description or ""


async def put(bus: Bus, run: str, name: str, source: IO[bytes] | bytes, label: str = "") -> None:
    def upload() -> Any:
        meta = api.ObjectMeta(description=label)
        if isinstance(source, bytes):
            return _store(bus).put(f"{run}/{name}", source, meta)
        source.seek(0)
        return _store(bus).put(f"{run}/{name}", cast(io.BufferedIOBase, source), meta)

    await bus.insist(upload)


async def get(bus: Bus, run: str, name: str, target: IO[bytes]) -> None:
    info = await describe(bus, run, name)
    if info is None:
        raise NightcrewError(f"The bus has lost {name} of run {run}. Start the run afresh.")
    limit = 10 + (info.size or 0) / _SLOWEST_BYTES_PER_SECOND

    def download() -> Any:
        target.seek(0)
        target.truncate()
        # Without a file to write into, the client takes time quadratic in the object's size.
        into = cast(io.BufferedIOBase, target)
        return asyncio.wait_for(_store(bus).get(f"{run}/{name}", writeinto=into), limit)

    await bus.insist(download)
    target.flush()
    target.seek(0)


async def pack(bus: Bus, run: str, value: msgspec.Struct, kind: str = ENTRY) -> bytes:
    """A value as the payload of a message: itself, or the name of an object that holds it."""
    data = msgspec.json.encode(value)
    if len(data) <= bus.client.max_payload // 2:
        return data
    name = f"{kind}{uuid.uuid4().hex}"
    await put(bus, run, name, data)
    return _ELSEWHERE + f"{run}/{name}".encode()


async def unpack(bus: Bus, payload: bytes) -> bytes:
    if not payload.startswith(_ELSEWHERE):
        return payload
    run, name = payload[1:].decode().split("/")
    target = io.BytesIO()
    await get(bus, run, name, target)
    return target.getvalue()


async def describe(bus: Bus, run: str, name: str) -> api.ObjectInfo | None:
    async def look() -> api.ObjectInfo | None:
        try:
            return await _store(bus).get_info(f"{run}/{name}")
        except nats.js.errors.ObjectNotFoundError:
            return None

    return await bus.insist(look)
