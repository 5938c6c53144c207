"""`/readyz` and `/healthz` of `serve`, which mean what a role's do."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response

from nightcrew import endpoints
from nightcrew.dashboard.guard import OpenRoute
from nightcrew.vitals import Vitals


def routes(vitals: Vitals) -> list[OpenRoute]:
    return [open_route(path, page) for path, page in endpoints.of(vitals).items()]


def open_route(path: str, page: Callable[[], Awaitable[endpoints.Response]]) -> OpenRoute:
    """One of a role's pages, on the dashboard's server."""

    async def endpoint(_: Request) -> Response:
        answer = await page()
        return Response(answer.body, answer.status, media_type=answer.kind)

    return OpenRoute(path, endpoint)
