"""`run --dashboard` at rest: it waits for Continue for as long as a browser has the page open."""

import asyncio
from contextlib import suppress

from common.base.errors import NightcrewError
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.signals import until_signal
from nightcrew.project.launch import Launch
from nightcrew.server.dashboard.log_sources import InFolder
from nightcrew.server.dashboard.process import Dashboard

LOOK_SECONDS = 0.2


async def wait_for_the_page(dashboard: Dashboard, folder: RunFolder) -> bool:
    """True once there is more to do: Continue was pressed, or the run was cancelled.

    No lock is held meanwhile, so every command works as on any run that has stopped.
    """
    if not (await dashboard.ask()).watched:
        return False
    screen.say("\nWaiting for Continue while a browser has the dashboard open. Ctrl-C leaves.")
    place, launch, more = InFolder(folder, folder.name), Launch.of(folder), False

    async def wait() -> None:
        nonlocal more
        mark = None
        while (now := Launch.of(folder)) and launch and now.at == launch.at:
            reply = await dashboard.ask(waiting=True)
            if (more := reply.continued) or not reply.watched:
                return
            with suppress(NightcrewError, OSError):
                if place.mark() != mark and not place.claimed():
                    async with place.open() as opened:
                        mark, state = place.mark(), await opened.state()
                    if more := bool(state.ended and not opened.attended):
                        return
            await asyncio.sleep(LOOK_SECONDS)
        screen.say("Another command has taken the run up.")

    return not await until_signal(wait()) and more
