"""Gives an order to the run that a command names, or to all runs of a campaign."""

from collections.abc import Callable
from typing import Literal

from common.base.errors import NightcrewError
from common.base.text import some
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.runs.campaign_record import Held, Hold
from nightcrew.runs.campaigns.standing import state_of
from nightcrew.runs.lookup import OpenCampaign, OpenRun, open_named
from nightcrew.runs.steering import Order, give

# What an order means for a repository that waits for its turn. "release" undoes a cancellation
# or a pause, and "resume" only a pause.
Waiting = Hold | Literal["release", "resume", "nothing"]


async def give_to(
    name: str | None,
    nats: str | None,
    order: Callable[[State, bool], Order],
    to_all: Waiting | None = None,
) -> None:
    """For a command. `order` gets the run's state, and whether the run is attended.

    Without `to_all`, the order is about one run, and a campaign's repository must be named.
    """
    async with open_named(name, nats, steering=True) as opened:
        if isinstance(opened, OpenCampaign) and to_all:
            screen.say(await give_to_all(opened, order, to_all))
            return
        one = opened if isinstance(opened, OpenRun) else opened.the_run()
        state = await one.state()
        screen.say(await give(one, state, order(state, one.attended)))


async def give_to_all(
    opened: OpenCampaign, order: Callable[[State, bool], Order], waiting: Waiting
) -> str:
    """Returns what to tell the person. Raises only if no repository could take the order."""
    record, names = opened.record, opened.repositories
    was_held = dict(record.held)
    if waiting == "pause" and not opened.attended:
        return f"The run {record.listed.name} is not going, so there is nothing to pause."
    # First, so that a run which begins meanwhile either sees this or is seen below.
    if waiting == "resume":
        # Whoever follows the campaign would otherwise pause these again.
        if paused := tuple(name for name in names if was_held.get(name) == "pause"):
            await record.append(Held(paused, None))
    elif waiting != "nothing":
        await record.append(Held(names, None if waiting == "release" else waiting))
    told, declined, unstarted = list[str](), list[str](), list[str]()
    refused = 0
    for name in names:
        state, one = await state_of(record, name), opened.run_in(name)
        if not (state and one):
            unstarted += [name] * (waiting != "release" or name in was_held)
            continue
        try:
            given = order(state, opened.attended)
            (told if given.events else declined).append(f"{name}: {await give(one, state, given)}")
        except NightcrewError as error:
            declined.append(f"{name}: {error}")
            refused += 1
    if unstarted and waiting not in ("resume", "nothing"):
        what = {"pause": "Paused", "cancel": "Cancelled", "release": "Reopened"}[waiting]
        told.append(f"{what} what has not started: {some(unstarted, 10)}.")
    if declined and refused == len(declined) and not told:
        raise NightcrewError("\n".join(declined[:10]))
    return "\n".join(told or declined[:10] or ["No repository has started, so nothing was done."])
