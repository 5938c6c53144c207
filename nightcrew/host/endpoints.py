"""A role's HTTP endpoints, for whatever supervises it."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from common.base.errors import NightcrewError
from nightcrew.host.health import Health

REQUEST_SECONDS = 10.0
LAST_ANSWER_SECONDS = 1.0
MOST_CONNECTIONS = 64


@dataclass(frozen=True, slots=True)
class Response:
    status: HTTPStatus
    body: str
    kind: str = "text/plain; charset=utf-8"


Routes = Mapping[str, Callable[[], Awaitable[Response]]]


def of(health: Health) -> Routes:
    return {
        "/readyz": partial(_probe, health.why_unready),
        "/healthz": partial(_probe, health.why_unhealthy),
    }


async def _probe(why_not: Callable[[], Awaitable[str | None]]) -> Response:
    why = await why_not()
    return Response(HTTPStatus.SERVICE_UNAVAILABLE if why else HTTPStatus.OK, f"{why or 'ok'}\n")


@asynccontextmanager
async def serving(
    host: str,
    port: int,
    routes: Routes,
    fix: str = "Choose another --metrics-port or --metrics-host.",
    on_request: Callable[[bytes], None] | None = None,
) -> AsyncIterator[None]:
    # Oldest first, each with whether its request has come.
    talks: dict[asyncio.Task[Any], bool] = {}

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        talks[task] = False
        if len(talks) > MOST_CONNECTIONS:
            # The oldest goes, so that clients that hang use up no files and lock out no probe.
            del talks[oldest := next(iter(talks))]
            oldest.cancel()
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
                async with asyncio.timeout(REQUEST_SECONDS):
                    request = await reader.readuntil(b"\r\n\r\n")
                    talks[task] = True
                    if on_request:
                        on_request(request)
                    writer.write(await _answer(request, routes))
                    writer.close()
                    await writer.wait_closed()
        finally:
            talks.pop(task, None)
            # Closing alone would wait for ever for a client that does not read.
            if writer.transport.get_write_buffer_size():
                writer.transport.abort()
            writer.close()

    try:
        server = await asyncio.start_server(converse, host, port)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else error
        raise NightcrewError(f"Cannot listen on {host}:{port}: {cause}. {fix}") from None
    try:
        yield
    finally:
        server.close()
        if answering := [task for task, asked in talks.items() if asked]:
            await asyncio.wait(answering, timeout=LAST_ANSWER_SECONDS)
        for task in talks:
            task.cancel()


async def _answer(request: bytes, routes: Routes) -> bytes:
    method, _, rest = request.decode("latin-1").partition(" ")
    route = routes.get(rest.partition(" ")[0].partition("?")[0])
    if method not in ("GET", "HEAD"):
        response = Response(HTTPStatus.NOT_IMPLEMENTED, "Use GET.\n")
    elif route is None:
        response = Response(HTTPStatus.NOT_FOUND, f"There are: {', '.join(routes)}\n")
    else:
        response = await route()
    body = response.body.encode()
    head = (
        f"HTTP/1.1 {response.status.value} {response.status.phrase}\r\n"
        f"Content-Type: {response.kind}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    )
    return head.encode() + (b"" if method == "HEAD" else body)
