"""The dashboard's addresses: its pages, and the JSON that they ask for."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from common.base.errors import NightcrewError
from common.base.masking import known_secrets
from common.base.text import each_text, printable
from common.bus.connection import BusDown
from common.domain.state.state import State
from nightcrew.delivery.forge import links
from nightcrew.server.dashboard import (
    assets,
    campaign_overview,
    campaign_steering,
    pull_requests,
    steering,
    subject,
    tree,
)
from nightcrew.server.dashboard.campaign_watcher import CampaignWatcher
from nightcrew.server.dashboard.catalog import RunCatalog
from nightcrew.server.dashboard.continuing import Continuer
from nightcrew.server.dashboard.log_sources import InFolder
from nightcrew.server.dashboard.overview import headline, overview
from nightcrew.server.dashboard.parent import Parent
from nightcrew.server.dashboard.run_watcher import RunWatcher
from nightcrew.server.dashboard.standstill import of_campaign, standstill
from nightcrew.server.dashboard.viewers import Presence
from nightcrew.server.dashboard.watcher import Watcher
from nightcrew.server.http.guard import OpenRoute, refusal

BODY_BYTES = 100_000
# A small run is read within this time, which spares its page a "reading" notice.
FIRST_READ_SECONDS, LOOK_SECONDS = 1.0, 0.02
# An order is not asked for again, so it waits longer.
ORDER_READ_SECONDS = 60.0

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Backend:
    catalog: RunCatalog
    continuer: Continuer
    # The `run --dashboard` that started it, if one did.
    parent: Parent | None = None


View = Callable[[Backend, Request], Awaitable[object]]


def routes(backend: Backend) -> list[BaseRoute]:
    viewers = backend.parent and backend.parent.viewers

    async def page(request: Request) -> Response:
        if viewers:
            viewers.note(request)
        return assets.page()

    async def presence(_: Request) -> Response:
        """204 tells a browser that nothing here depends on it."""
        return Presence(viewers) if viewers else Response(status_code=204)

    def api(path: str, view: View, method: str = "GET") -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                return _json(request, await view(backend, request))
            except HTTPException as error:
                return refusal(error.status_code, _clean(error.detail))
            except (NightcrewError, OSError) as error:
                return refusal(
                    503 if isinstance(error, BusDown | OSError) else 409, _clean(str(error))
                )

        return Route(f"/api/runs{path}", endpoint, methods=[method])

    return [
        Route("/", page),
        Route("/runs/{key}", page),
        OpenRoute("/static/{name}", assets.static),
        Route("/api/presence", presence),
        api("", _runs),
        api("/{key}", _run),
        api("/{key}/tasks", _tasks),
        api("/{key}/show", _show),
        api("/{key}/steer", _steer, "POST"),
        api("/{key}/forge", _forge, "POST"),
    ]


async def _runs(backend: Backend, _: Request) -> object:
    rows: list[dict[str, Any]] = []
    for key, watch in (await backend.catalog.all()).items():
        if isinstance(watch, RunWatcher) and watch.campaign:
            continue
        watch.want()
        if isinstance(watch, CampaignWatcher) and watch.fold:
            rows.append({"key": key} | campaign_overview.headline(watch.fold))
        elif isinstance(watch, RunWatcher) and watch.ready and watch.replay.state:
            rows.append({"key": key} | headline(watch.replay.state, watch.history, watch.attended))
        else:
            status = "unreadable" if watch.trouble else "reading"
            rows.append(
                {"key": key, "name": watch.place.name, "status": status, "reason": watch.trouble}
            )
    rows.sort(key=lambda r: (not r.get("waiting"), r["status"] != "running", -r.get("started", 0)))
    return {"bus": backend.catalog.bus and backend.catalog.bus.address, "runs": rows}


async def _run(backend: Backend, request: Request) -> object:
    if isinstance(found := await _watch(backend, request), CampaignWatcher):
        fold = await _read(found, lambda: found.fold)
        rest = of_campaign(found, fold, await backend.continuer.find_for_all(found))
        return campaign_overview.overview(found, fold, rest) | {"trouble": found.trouble}
    watch, state = await _folded(backend, request)
    rest, campaign = await _standstill(backend, watch, state), backend.catalog.campaign_of(watch)
    shared = campaign_overview.shared_usage(campaign.fold) if campaign and campaign.fold else []
    page = overview(state, watch.history, watch.attended, rest, shared)
    return page | {"trouble": watch.trouble, "campaign": watch.campaign}


async def _standstill(backend: Backend, watch: RunWatcher, state: State) -> dict[str, Any] | None:
    return standstill(state, await backend.continuer.find(watch, state, watch.attended))


async def _tasks(backend: Backend, request: Request) -> object:
    (watch, state), query = await _folded(backend, request), request.query_params
    try:
        number = int(query.get("page") or 1)
    except ValueError as error:
        raise HTTPException(400, "page must be a whole number.") from error
    return tree.page(
        state,
        watch.attended,
        label=query.get("state", ""),
        stage=query.get("stage", ""),
        words=query.get("find", ""),
        number=number,
    )


async def _show(backend: Backend, request: Request) -> object:
    watch, state = await _folded(backend, request)
    try:
        page, items = subject.outline(state, request.query_params.get("task", ""), watch.attended)
    except NightcrewError as error:
        raise HTTPException(404, str(error)) from error
    chapters = await subject.chapters(watch, state, items)
    member = {"campaign": watch.campaign, "repository": state.run_spec.repository}
    return (
        page
        | member
        | {"chapters": chapters, "standstill": await _standstill(backend, watch, state)}
    )


async def _steer(backend: Backend, request: Request) -> object:
    watch, body = await _watch(backend, request), b""
    async for chunk in request.stream():
        if len(body := body + chunk) > BODY_BYTES:
            raise HTTPException(
                413, f"The request is over {BODY_BYTES:,} bytes. Say it in fewer words."
            )
    try:
        action = steering.decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise HTTPException(400, f"That is not an order that a run takes: {error}.") from error
    if isinstance(watch, CampaignWatcher):
        fold = await _read(watch, lambda: watch.fold, ORDER_READ_SECONDS)
        return await campaign_steering.carry_out(watch, fold, backend.continuer, action)
    if campaign := backend.catalog.campaign_of(watch):
        await _read(campaign, lambda: campaign.fold, ORDER_READ_SECONDS)
    return await steering.carry_out(watch, backend.continuer, action)


async def _forge(backend: Backend, request: Request) -> object:
    """A campaign's answers appear in its table as they come."""
    if isinstance(watch := await _watch(backend, request), CampaignWatcher):
        fold = await _read(watch, lambda: watch.fold, ORDER_READ_SECONDS)
        rows = [
            (row, state.run_spec)
            for row in fold.rows
            if row.get("pull_requests") and (state := fold.state_of(row["repository"]))
        ]
        watch.forge.start(rows, watch.folder)
        return {"said": "Asking the forge." if rows else "No repository has a pull request."}
    async with watch.opened() as opened:
        run_spec, known = (await opened.state()).run_spec, await links.read(opened.log) or []
    found = await pull_requests.ask(run_spec, known, opened.folder)
    return {"pull_requests": [*map(pull_requests.shown, found)]}


async def _watch(backend: Backend, request: Request) -> RunWatcher | CampaignWatcher:
    key = request.path_params["key"]
    watch = await backend.catalog.find(key)
    folder = watch.place.folder if watch and isinstance(watch.place, InFolder) else None
    if backend.parent and (why := backend.parent.refusal(key, folder)):
        raise HTTPException(410, why)
    if watch:
        return watch
    raise HTTPException(404, f"There is no run {key} here. The first page lists the runs.")


async def _folded(backend: Backend, request: Request) -> tuple[RunWatcher, State]:
    if isinstance(watch := await _watch(backend, request), CampaignWatcher):
        raise HTTPException(404, "Tasks are on the page of each repository.")
    watch.want()
    if campaign := backend.catalog.campaign_of(watch):
        await _read(campaign, lambda: campaign.fold)
    return watch, await _read(watch, lambda: watch.replay.state if watch.ready else None)


async def _read(
    watch: Watcher,
    folded: Callable[[], T | None],
    seconds: float = FIRST_READ_SECONDS,
) -> T:
    watch.want()
    for _ in range(round(seconds / LOOK_SECONDS)):
        if found := folded():
            return found
        if watch.trouble:
            raise HTTPException(503, watch.trouble)
        await asyncio.sleep(LOOK_SECONDS)
    raise HTTPException(202, f"Reading the log of {watch.place.name}…")


def _json(request: Request, value: object) -> Response:
    body = msgspec.json.encode(each_text(value, _clean))
    tag = f'"{hashlib.sha256(body).hexdigest()[:20]}"'
    if request.method == "GET" and request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers={"etag": tag})
    return Response(body, media_type="application/json", headers={"etag": tag})


def _clean(text: str) -> str:
    """As on a terminal: no secret, and no character that reorders what a person reads."""
    return known_secrets().mask(printable(text))
