"""`/readyz` and `/healthz` of `serve`, which mean what a role's do."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response

from nightcrew.host import endpoints
from nightcrew.host.health import Health
from nightcrew.server.http.guard import OpenRoute


def routes(health: Health) -> list[OpenRoute]:
    return [open_route(path, page) for path, page in endpoints.of(health).items()]


def open_route(path: str, page: Callable[[], Awaitable[endpoints.Response]]) -> OpenRoute:
    """One of a role's pages, on the dashboard's server."""

    async def endpoint(_: Request) -> Response:
        answer = await page()
        return Response(answer.body, answer.status, media_type=answer.kind)

    return OpenRoute(path, endpoint)
