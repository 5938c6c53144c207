"""How a local run's processes show it their meters: in files, so that no scrape waits for one."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec

from common.runtime.telemetry.meters import Meters
from nightcrew.host.folder import RunFolder

WRITE_SECONDS = 0.25
_ROLES = ("planner", "worker", "judge")


def path(folder: RunFolder, role: str) -> Path:
    return folder.path / f"{role}.meters"


def clear(folder: RunFolder, *roles: str) -> None:
    for role in roles or _ROLES:
        with suppress(OSError):
            path(folder, role).unlink()


def read(folder: RunFolder) -> dict[str, Meters]:
    found = {}
    for role in _ROLES:
        with suppress(OSError, msgspec.DecodeError):
            found[role] = msgspec.json.decode(path(folder, role).read_bytes(), type=Meters)
    return found


async def keep_writing(file: Path, meters: Meters) -> None:
    """Until cancelled, and once more then."""
    written = b""

    def write() -> None:
        nonlocal written
        if (data := msgspec.json.encode(meters)) != written:
            with suppress(OSError):
                (draft := file.with_suffix(".draft")).write_bytes(data)
                draft.replace(file)
                written = data

    try:
        while True:
            write()
            await asyncio.sleep(WRITE_SECONDS)
    finally:
        write()
