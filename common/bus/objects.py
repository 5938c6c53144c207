"""The object store: git bundles, and any value too large for one message.

The format is NATS's own. Chunks move one at a time, each with a timeout of its own. So a slow link
is never taken for a dead one, and after an outage a transfer goes on from the chunk that it was at.
"""

import base64
import hashlib
import io
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO

import msgspec
import nats.errors
import nats.js.errors
from nats.js import api

from common.base.errors import NightcrewError
from common.bus import streams
from common.bus.cancellation import cancellable
from common.bus.connection import OBJECTS, Bus

# How the names of large values begin. Those of a transcript expire with it.
ENTRY, STEP = "value-", "step-"
CHUNK_BYTES = 128 * 1024
PROGRESS_SECONDS = 3.0

_ELSEWHERE = b"@"
_META, _CHUNKS = f"$O.{OBJECTS}.M.", f"$O.{OBJECTS}.C."

# Hears the bytes moved and the size, every few seconds of a slow transfer and at its end.
Progress = Callable[[int, int], Awaitable[None]]


class Lost(NightcrewError):
    pass


class Info(msgspec.Struct, frozen=True):
    name: str
    bucket: str
    # Names the chunks, and so tells one upload from another.
    nuid: str
    size: int = 0
    chunks: int = 0
    digest: str = ""
    description: str = ""
    mtime: datetime | None = None


class _Meter:
    def __init__(self, size: int, progress: Progress | None) -> None:
        self._size, self._progress = size, progress
        self._due, self._told = time.monotonic() + PROGRESS_SECONDS, False

    async def note(self, moved: int) -> None:
        due = self._told if moved == self._size else time.monotonic() >= self._due
        if due and self._progress:
            self._due, self._told = time.monotonic() + PROGRESS_SECONDS, True
            await self._progress(moved, self._size)


async def describe(bus: Bus, run: str, name: str) -> Info | None:
    message = await bus.last(streams.STORE, _meta(run, name))
    return msgspec.json.decode(message.data, type=Info) if message and message.data else None


async def label(bus: Bus, run: str, name: str) -> str | None:
    """The label that an object was stored with, or None if there is no such object."""
    info = await describe(bus, run, name)
    return None if info is None else info.description


async def names(bus: Bus, run: str) -> list[str]:
    subjects = await bus.subjects(streams.STORE, f"{_META}*")
    paths = (base64.urlsafe_b64decode(s.removeprefix(_META)).decode() for s in subjects)
    return [path.partition("/")[2] for path in paths if path.startswith(f"{run}/")]


async def put(
    bus: Bus,
    run: str,
    name: str,
    source: IO[bytes] | bytes,
    label: str = "",
    progress: Progress | None = None,
) -> None:
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    size, earlier = file.seek(0, io.SEEK_END), await describe(bus, run, name)
    nuid, digest, meter = uuid.uuid4().hex, hashlib.sha256(), _Meter(size, progress)
    chunks = last = file.seek(0)
    try:
        while chunk := file.read(CHUNK_BYTES):
            last = await bus.append(streams.STORE, _CHUNKS + nuid, chunk, last)
            digest.update(chunk)
            chunks += 1
            await meter.note(file.tell())
    except NightcrewError:
        # They may be what has filled the store.
        with suppress(nats.errors.Error, TimeoutError):
            await bus.js.purge_stream(streams.STORE, subject=_CHUNKS + nuid)
        raise
    now = datetime.now(UTC)
    info = Info(f"{run}/{name}", OBJECTS, nuid, size, chunks, _written(digest.digest()), label, now)
    await bus.publish(_meta(run, name), msgspec.json.encode(info), replacing=True)
    if earlier:
        await bus.purge(streams.STORE, _CHUNKS + earlier.nuid)


async def get(
    bus: Bus, run: str, name: str, target: IO[bytes], progress: Progress | None = None
) -> None:
    tried = None
    # Another process may replace it in the middle of this.
    while (info := await describe(bus, run, name)) and info != tried:
        if await _download(bus, info, target, _Meter(info.size, progress)):
            return
        tried = info
    raise Lost(f"The bus has lost {name} of run {run}. Start the run afresh.")


async def read(bus: Bus, run: str, name: str) -> bytes:
    await get(bus, run, name, target := io.BytesIO())
    return target.getvalue()


async def remove(bus: Bus, run: str, name: str) -> None:
    if info := await describe(bus, run, name):
        await bus.purge(streams.STORE, _CHUNKS + info.nuid)
        await bus.purge(streams.STORE, _meta(run, name))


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
    return await read(bus, run, name)


async def _download(bus: Bus, info: Info, target: IO[bytes], meter: _Meter) -> bool:
    target.seek(0)
    target.truncate()
    digest, last = hashlib.sha256(), 0
    for _ in range(info.chunks):
        chunk = await _next_chunk(bus, _CHUNKS + info.nuid, last)
        if not (chunk and chunk.seq and chunk.data):
            return False
        last = chunk.seq
        digest.update(chunk.data)
        target.write(chunk.data)
        await meter.note(target.tell())
    target.flush()
    target.seek(0)
    return _written(digest.digest()) == info.digest


async def _next_chunk(bus: Bus, subject: str, after: int) -> api.RawStreamMsg | None:
    """The direct way saves a third of the bytes, but may ask a replica that is behind."""
    with suppress(nats.errors.Error, TimeoutError):
        ask = bus.js.get_msg(streams.STORE, after + 1, subject, direct=True, next=True)
        return await cancellable(ask)
    return await bus.next(streams.STORE, subject, after)


def _meta(run: str, name: str) -> str:
    return _META + base64.urlsafe_b64encode(f"{run}/{name}".encode()).decode()


def _written(digest: bytes) -> str:
    return f"SHA-256={base64.urlsafe_b64encode(digest).decode()}"
