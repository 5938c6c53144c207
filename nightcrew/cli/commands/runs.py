"""`nightcrew runs`: every run on this machine or on a bus."""

import time
from collections import Counter
from contextlib import AbstractAsyncContextManager, AsyncExitStack, nullcontext, suppress
from itertools import groupby
from typing import Any

from common.base.errors import NightcrewError
from common.base.text import dollars, one_line
from common.bus import log as logs
from common.bus.connection import connect
from common.domain.state.phases import DELIVERED
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.runs.lookup import PATIENCE_SECONDS, OpenRun, open_folder, open_store_of
from nightcrew.views.text.markup import columns
from nightcrew.views.text.summary import status_of

_UNKNOWN = ("name", "stopped_by", "repository", "base", "tasks", "done", "usd", "started")


async def runs(nats: str | None, as_json: bool) -> None:
    if nats:
        async with connect(nats, patience=PATIENCE_SECONDS) as bus:
            found = [
                await _describe(run, nullcontext(OpenRun(logs.Log(bus, run), attended=True)))
                for run in await logs.runs(bus)
            ]
    else:
        found = await _on_this_machine()
    found.sort(key=lambda run: -(run["started"] or 0))
    if as_json:
        screen.show_json({"runs": found})
    elif found:
        screen.show(_table(found))
    else:
        screen.show(
            f"There is no run yet. Start one with `nightcrew {'submit' if nats else 'run'}`."
        )


async def _on_this_machine() -> list[dict[str, Any]]:
    folders, found = RunFolder.all(), []
    names = Counter(folder.name for folder in folders)
    for owner, group in groupby(sorted(folders, key=lambda f: f.owner.path), lambda f: f.owner):
        async with AsyncExitStack() as stack:
            bus = None
            # One server for all runs of a campaign.
            with suppress(NightcrewError):
                if owner.is_campaign:
                    bus, attended = await stack.enter_async_context(open_store_of(owner))
            for folder in group:
                opening = (
                    nullcontext(OpenRun(logs.Log(bus, folder.member_id or ""), attended))
                    if bus
                    else open_folder(folder)
                )
                found.append(
                    await _describe(folder.name if names[folder.name] == 1 else folder.key, opening)
                )
    return found


async def _describe(run: str, opening: AbstractAsyncContextManager[OpenRun]) -> dict[str, Any]:
    """One run that cannot be read does not hide the others."""
    try:
        async with opening as opened:
            state = await opened.state()
    except NightcrewError as error:
        return {"run": run, "status": "unreadable", "reason": str(error)} | dict.fromkeys(_UNKNOWN)
    (status, reason), counts = status_of(state, opened.attended), state.tasks.counts
    return {
        "run": run,
        "status": status,
        "reason": reason,
        "name": state.mission.name,
        "stopped_by": state.stopped and state.stopped.kind,
        "repository": state.run_spec.repository or state.run_spec.source.checkout,
        "base": state.branch_base,
        "tasks": len(state.tasks.rows) - counts["split"],
        "done": sum(counts[label] for label in DELIVERED),
        "usd": round(state.ledger.spent.usd, 8),
        "started": state.started,
    }


def _table(found: list[dict[str, Any]]) -> str:
    rows = [["RUN", "STATUS", "DONE", "COST", "STARTED", "BASE", "REPOSITORY"]]
    for run in found:
        status = run["status"] + (f" ({run['stopped_by']})" if run["stopped_by"] else "")
        rest = ["", "", "", "", run["reason"]]
        if run["started"]:
            started = time.strftime("%Y-%m-%d %H:%M", time.localtime(run["started"]))
            done = f"{run['done']:,} of {run['tasks']:,}"
            rest = [done, dollars(run["usd"]), started, run["base"][:10], run["repository"] or ""]
        rows.append([one_line(cell, 300) for cell in (run["run"], status, *rest)])
    return columns(rows)
