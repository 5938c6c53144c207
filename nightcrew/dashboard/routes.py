"""The dashboard's addresses: its pages, and the JSON that they ask for."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from common.bus.connection import BusDown
from common.errors import NightcrewError
from common.masking import known_secrets
from common.run.state import State
from common.text import each_text, printable
from nightcrew.dashboard import assets, steering, subject, tree
from nightcrew.dashboard.guard import OpenRoute, refusal
from nightcrew.dashboard.overview import headline, overview
from nightcrew.dashboard.shelf import Shelf
from nightcrew.dashboard.watch import Watch

BODY_BYTES = 100_000
# A small run is read within this time, which spares its page a "reading" notice.
FIRST_READ_SECONDS, FIRST_READ_LOOKS = 1.0, 50

View = Callable[[Shelf, Request], Awaitable[object]]


class _Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        super().__init__(why)
        self.status = status


def routes(shelf: Shelf) -> list[BaseRoute]:
    async def page(_: Request) -> Response:
        return assets.page()

    def api(path: str, view: View, method: str = "GET") -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                return _json(request, await view(shelf, request))
            except _Refused as error:
                return refusal(error.status, _clean(str(error)))
            except (NightcrewError, OSError) as error:
                return refusal(
                    503 if isinstance(error, BusDown | OSError) else 409, _clean(str(error))
                )

        return Route(f"/api/runs{path}", endpoint, methods=[method])

    return [
        Route("/", page),
        Route("/runs/{key}", page),
        OpenRoute("/static/{name}", assets.static),
        api("", _runs),
        api("/{key}", _run),
        api("/{key}/tasks", _tasks),
        api("/{key}/show", _show),
        api("/{key}/steer", _steer, "POST"),
    ]


async def _runs(shelf: Shelf, _: Request) -> object:
    rows: list[dict[str, Any]] = []
    for key, watch in (await shelf.all()).items():
        watch.want()
        if watch.ready and watch.replay.state:
            rows.append({"key": key} | headline(watch.replay.state, watch.attended))
        else:
            status = "unreadable" if watch.trouble else "reading"
            rows.append(
                {"key": key, "name": watch.place.name, "status": status, "reason": watch.trouble}
            )
    rows.sort(key=lambda r: (not r.get("waiting"), r["status"] != "running", -r.get("started", 0)))
    return {"bus": shelf.bus and shelf.bus.address, "runs": rows}


async def _run(shelf: Shelf, request: Request) -> object:
    watch, state = await _folded(shelf, request)
    return overview(state, watch.history, watch.attended) | {"trouble": watch.trouble}


async def _tasks(shelf: Shelf, request: Request) -> object:
    (_, state), query = await _folded(shelf, request), request.query_params
    try:
        number = int(query.get("page") or 1)
    except ValueError as error:
        raise _Refused(400, "page must be a whole number.") from error
    return tree.page(state, query.get("state", ""), query.get("find", ""), number)


async def _show(shelf: Shelf, request: Request) -> object:
    watch, state = await _folded(shelf, request)
    try:
        page, items = subject.outline(state, request.query_params.get("task", ""))
    except NightcrewError as error:
        raise _Refused(404, str(error)) from error
    return page | {"chapters": await subject.chapters(watch, state, items)}


async def _steer(shelf: Shelf, request: Request) -> object:
    watch, body = await _watch(shelf, request), b""
    async for chunk in request.stream():
        if len(body := body + chunk) > BODY_BYTES:
            raise _Refused(413, f"The request is over {BODY_BYTES:,} bytes. Say it in fewer words.")
    try:
        action = steering.decoder.decode(body)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _Refused(400, f"That is not an order that a run takes: {error}.") from error
    return {"said": await steering.carry_out(watch, action)}


async def _watch(shelf: Shelf, request: Request) -> Watch:
    key = request.path_params["key"]
    if watch := await shelf.find(key):
        return watch
    raise _Refused(404, f"There is no run {key} here. The first page lists the runs.")


async def _folded(shelf: Shelf, request: Request) -> tuple[Watch, State]:
    watch = await _watch(shelf, request)
    watch.want()
    for _ in range(FIRST_READ_LOOKS):
        if watch.ready and watch.replay.state:
            return watch, watch.replay.state
        if watch.trouble:
            raise _Refused(503, watch.trouble)
        await asyncio.sleep(FIRST_READ_SECONDS / FIRST_READ_LOOKS)
    raise _Refused(202, f"Reading the log of {watch.place.name}…")


def _json(request: Request, value: object) -> Response:
    body = msgspec.json.encode(each_text(value, _clean))
    tag = f'"{hashlib.sha256(body).hexdigest()[:20]}"'
    if request.method == "GET" and request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers={"etag": tag})
    return Response(body, media_type="application/json", headers={"etag": tag})


def _clean(text: str) -> str:
    """As on a terminal: no secret, and no character that reorders what a person reads."""
    return known_secrets().mask(printable(text))
