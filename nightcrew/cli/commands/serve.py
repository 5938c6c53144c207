"""`nightcrew serve`: routes on one port, and the side tasks that run beside them."""

import socket
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.routing import BaseRoute

from common.runtime import http_server
from nightcrew.host import endpoints, screen
from nightcrew.host.health import Health
from nightcrew.host.signals import until_signal
from nightcrew.runs.housekeeping import clean_up_regularly, keep_seconds
from nightcrew.server.dashboard import assets
from nightcrew.server.dashboard import routes as dashboard
from nightcrew.server.dashboard.catalog import open_catalog
from nightcrew.server.dashboard.continuing import Continuer
from nightcrew.server.dashboard.launcher import Launcher
from nightcrew.server.dashboard.parent import Parent
from nightcrew.server.http.address import TOKEN_VARIABLE, access_for, listen
from nightcrew.server.http.guard import Guard, OpenRoute

GRACE_SECONDS = 3


async def serve(
    *,
    host: str,
    port: int,
    nats: str | None,
    allowed: tuple[str, ...] = (),
    fds: tuple[int, int] | None = None,
    files: tuple[Path, ...] = (),
) -> None:
    """`run --dashboard` gives `fds`: a socket that listens on loopback, and one to itself."""
    access = access_for(host, allowed)
    # A wrong age is refused before anything is served.
    keep_seconds()
    parent = Parent(socket.socket(fileno=fds[1])) if fds else None
    with socket.socket(fileno=fds[0]) if fds else listen(host, port, "--port") as listener:
        port = listener.getsockname()[1]
        async with open_catalog(nats) as catalog, AsyncExitStack() as stack:
            # Every route needs the token, unless it is a `guard.OpenRoute`.
            routes: list[BaseRoute] = []
            served: dict[str, Path] = {}
            # If one of these ends, the command ends.
            side_tasks: list[Coroutine[Any, Any, None]] = []
            if catalog.bus:
                health = Health()
                health.bus = catalog.bus
                routes += (OpenRoute(path, page) for path, page in endpoints.of(health).items())
                side_tasks.append(health.watch())
            if files:
                from nightcrew.server.schedule.service import scheduling

                hooks, loops, served = await stack.enter_async_context(scheduling(files, nats))
                routes += hooks
                side_tasks += loops
            launcher = Launcher(parent)
            stack.push_async_callback(launcher.close)
            continuer = Continuer(catalog, launcher, served)
            routes += dashboard.routes(dashboard.Backend(catalog, continuer, parent))
            if parent:
                side_tasks.append(parent.attend(port, launcher.busy))
            else:
                side_tasks.append(clean_up_regularly(catalog.bus, expiring=True, serving=True))

            hint = "" if access.generated else f" (sign in with {TOKEN_VARIABLE})"
            screen.say(f"Dashboard: {access.url(port)}{hint}")
            app = Guard(Starlette(routes=routes), routes, access, port, assets.page(401))
            await until_signal(http_server.serve(app, [listener], GRACE_SECONDS), *side_tasks)
