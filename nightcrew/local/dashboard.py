"""The dashboard of `run --dashboard`: a process of its own, which the run never waits for."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from common.home import home
from nightcrew import itself
from nightcrew.dashboard.address import LOOPBACK, TOKEN_VARIABLE, access_for, key_of, listen
from nightcrew.local.child import Child, how
from nightcrew.local.folder import RunFolder
from nightcrew.views import screen

WATCH_SECONDS = 0.5
NICENESS = 10


@asynccontextmanager
async def dashboard(folder: RunFolder, port: int = 0) -> AsyncIterator[str]:
    """Yields the address of the run's page, which it has printed. Port 0 is any free one.

    Enter it once the run's locks are held, so that the child never has the store.
    """
    access = access_for(LOOPBACK)
    # Listening here finds a port in use at once, and browsers can queue while the child starts.
    with listen(LOOPBACK, port, "--dashboard PORT") as listener:
        url = access.url(listener.getsockname()[1], f"/runs/{key_of(folder)}")
        child = Child(
            [*itself.COMMAND, "serve", "--fd", str(listener.fileno())],
            folder.path / "logs/dashboard.log",
            env={**os.environ, TOKEN_VARIABLE: access.token, "NIGHTCREW_HOME": str(home())},
            keep=[listener.fileno()],
        )
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, child.pid, NICENESS)
    mourning = asyncio.create_task(_mourn(child))
    try:
        screen.say(f"Dashboard: {url}")
        yield url
    finally:
        mourning.cancel()
        await child.stop(0)


async def _mourn(child: Child) -> None:
    code = await child.wait(WATCH_SECONDS)
    screen.say(f"The dashboard ended ({how(code)}). The run goes on: `nightcrew serve` shows it.")
