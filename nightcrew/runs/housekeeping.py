"""Lets finished runs' transcripts, bundles and caches expire. Logs and branches stay."""

import asyncio
import logging
import math
import os
import time
from contextlib import suppress

from common.base import files
from common.base.errors import NightcrewError
from common.base.home import home
from common.base.threads import blocking
from common.bus import expiry
from common.bus import log as logs
from common.bus.connection import Bus, Overtaken
from common.bus.journal import Journal, add_once
from common.domain.mission.mission import seconds
from common.domain.state.state import State
from common.runtime.transfer import bases
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus.log_copy import LogCopy
from nightcrew.runs.lookup import open_folder

log = logging.getLogger("nightcrew.housekeeping")

KEEP_VARIABLE, DEFAULT_KEEP = "NIGHTCREW_KEEP", "30d"
ROUND_SECONDS, PASSING_SECONDS = 3600.0, 3.0
# Long enough for a nightly run to build on the last one's base, also over a weekend.
FLEET_CACHE_SECONDS = 4 * 86400.0
_CACHES, _WINDOW_LOGS = "caches/*", "schedules/logs/*.log"


def keep_seconds(given: str | None = None) -> float:
    text = os.environ.get(KEEP_VARIABLE) or DEFAULT_KEEP if given is None else given
    try:
        return {"forever": math.inf, "0": 0.0}[text] if text in ("forever", "0") else seconds(text)
    except ValueError:
        where = KEEP_VARIABLE if given is None else "--older-than"
        raise NightcrewError(
            f'{where} is {text!r}. Write it like "30d", "0" or "forever".'
        ) from None


async def note_delivery(run_log: logs.Log, head: str) -> None:
    """Until somebody has the result, the bundles that make it up never expire."""
    await add_once(Journal(run_log.bus, run_log.run, "delivered"), head.encode())


async def is_expired(run_log: logs.Log) -> bool:
    return bool((await Journal(run_log.bus, run_log.run, "expired").read())[0])


async def require_whole(run_log: logs.Log) -> None:
    if await is_expired(run_log):
        raise NightcrewError(
            "This run's transcripts and bundles have expired, so it cannot be worked on any more. "
            "Its summary and its branch stay. `nightcrew run --fresh` starts anew."
        )


async def expire(
    bus: Bus | None,
    keep: float | None = None,
    *,
    dry: bool = False,
    sparing: RunFolder | None = None,
) -> list[str]:
    """The runs that expire now, on a shared bus or else on this machine."""
    before = time.time() - (keep_seconds() if keep is None else keep)
    if bus:
        found = [logs.Log(bus, run) for run in await logs.runs(bus)]
        gone = [run_log.run for run_log in found if await _expire_run(run_log, before, dry)]
        if not dry:
            await bases.sweep(bus)
        return gone
    expired = []
    for folder in RunFolder.all():
        # Unless a person asks, a run that was looked at lately is not opened again.
        if folder.owner != sparing and _worth_opening(folder, before, again=keep is not None):
            with suppress(NightcrewError):
                expired += await _expire_folder(folder, before, dry)
    if not dry:
        await blocking(_remove_leftovers, before)
    return expired


async def expire_in_passing(sparing: RunFolder) -> None:
    """At the end of a local run, whose person is waiting. The next run goes on from there."""
    try:
        async with asyncio.timeout(PASSING_SECONDS):
            await expire(None, sparing=sparing)
    except TimeoutError:
        pass
    except (NightcrewError, OSError) as error:
        screen.warn(f"old runs did not expire: {error}")


async def clean_up_regularly(bus: Bus | None, *, expiring: bool, serving: bool = False) -> None:
    """For a role on a fleet, or for the command that is `serving`. Never returns."""
    keep, warn = keep_seconds(), screen.warn if serving else log.warning
    # A role touches its caches as it goes. Whoever follows a run does so only when work lands.
    unused = FLEET_CACHE_SECONDS if serving else min(keep, FLEET_CACHE_SECONDS)
    while True:
        try:
            if bus:
                await blocking(_remove_unused, _CACHES, time.time() - unused - ROUND_SECONDS)
            await blocking(_remove_unused, _WINDOW_LOGS, time.time() - max(keep, ROUND_SECONDS))
            for run in await expire(bus) if expiring else ():
                log.info("the transcripts and bundles of %s have expired", run)
        except (NightcrewError, OSError) as error:
            warn(f"old runs did not expire: {error}")
        except Exception:
            log.exception("old runs did not expire")
        await asyncio.sleep(ROUND_SECONDS)


def _worth_opening(folder: RunFolder, before: float, *, again: bool) -> bool:
    """Opening a run takes a server, so files decide first."""
    last_run, mark = (folder.path / "name").stat().st_mtime, folder.path / "swept"
    # A run that was unfinished at the last look may have been cancelled since.
    looked_at = mark.exists() and mark.stat().st_mtime >= max(
        last_run, min(before, time.time() - 86400)
    )
    if last_run >= before or (looked_at and not again):
        return False
    return not folder.is_claimed()


async def _expire_folder(folder: RunFolder, before: float, dry: bool) -> list[str]:
    async with open_folder(folder) as opened:
        if opened.attended or await opened.log.last_written() >= before:
            return []
        gone = await _expire_run(opened.log, before, dry)
    if not dry:
        (folder.path / "swept").touch()
    if gone and not dry:
        files.make_empty(str(folder.path / "logs"))
        LogCopy(folder.store, opened.log).remove()
        await blocking(files.remove, home() / "caches" / opened.log.run)
    return [folder.name] * gone


async def _expire_run(run_log: logs.Log, before: float, dry: bool) -> bool:
    journal = Journal(run_log.bus, run_log.run, "expired")
    position, marks = await journal.read()
    if b"done" in marks or await run_log.last_written() >= before:
        return False
    state = await run_log.load()
    if not (state and state.ended) or dry:
        return bool(state and state.ended)
    with suppress(Overtaken):
        # The first mark keeps the run from being reopened. The second says that nothing is left.
        position = await journal.append(b"begun", position)
        if await run_log.last_written() < before:
            await expiry.purge(run_log.bus, run_log.run, await _undelivered(run_log, state))
            await journal.append(b"done", position)
            return True
    return False


async def _undelivered(run_log: logs.Log, state: State) -> set[str]:
    _, delivered = await Journal(run_log.bus, run_log.run, "delivered").read()
    if state.branch_head == state.branch_base or state.branch_head.encode() in delivered:
        return set()
    return {state.branch_base, *state.branch_heads}


def _remove_leftovers(before: float) -> None:
    """The stores that `--fresh` set aside are out of every command's reach."""
    for store in (*home().glob("runs/*/*/bus-*"), *home().glob("campaigns/*/bus-*")):
        with suppress(OSError):
            # A run that is refused puts the earlier store back.
            if store.stat().st_ctime < before and not RunFolder(store.parent).is_claimed():
                files.remove(store)
    # A run that is going may be using its cache, however briefly things are to be kept.
    _remove_unused(_CACHES, min(before, time.time() - FLEET_CACHE_SECONDS))


def _remove_unused(pattern: str, before: float) -> None:
    for path in home().glob(pattern):
        with suppress(OSError):
            if path.stat().st_mtime < before:
                files.remove(path)
