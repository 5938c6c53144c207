"""`run --dashboard` at rest: it waits for Continue for as long as a browser has the page open."""

import asyncio
from collections.abc import Hashable
from contextlib import suppress

from common.base.errors import NightcrewError
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.signals import until_signal
from nightcrew.project.launch import Launch
from nightcrew.runs.campaigns.standing import state_of
from nightcrew.runs.lookup import open_campaign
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
        mark: Hashable = None
        while (now := Launch.of(folder)) and launch and now.at == launch.at:
            reply = await dashboard.ask(waiting=True)
            if (more := reply.continued) or not reply.watched:
                return
            with suppress(NightcrewError, OSError):
                if place.mark() != mark and not place.claimed():
                    mark, more = await _has_ended(place)
                    if more:
                        return
            await asyncio.sleep(LOOK_SECONDS)
        screen.say("Another command has taken the run up.")

    return not await until_signal(wait()) and more


async def _has_ended(place: InFolder) -> tuple[Hashable, bool]:
    """With the mark of the store as it was read. A campaign has ended once all its runs have."""
    if not place.folder.is_campaign:
        async with place.open() as opened:
            return place.mark(), bool((await opened.state()).ended and not opened.attended)
    async with open_campaign(place.folder) as campaign:
        mark, record = place.mark(), campaign.record
        for name in campaign.repositories:
            state, member = await state_of(record, name), record.member(name)
            has_no_turn = member.trouble or member.idle or record.held.get(name) == "cancel"
            if not (state.ended if state else has_no_turn) or place.claimed():
                return mark, False
        return mark, not campaign.attended
