"""Carries out what a campaign's page asks of all its repositories."""

from contextlib import suppress
from typing import Any

from common.base.errors import NightcrewError
from common.bus.connection import BusDown
from common.domain.state.state import State
from nightcrew.runs import steering
from nightcrew.runs.campaigns.standing import state_of
from nightcrew.runs.campaigns.steering import give_to_all
from nightcrew.runs.lookup import OpenCampaign
from nightcrew.server.dashboard.campaign_fold import CampaignFold
from nightcrew.server.dashboard.campaign_watcher import CampaignWatcher
from nightcrew.server.dashboard.continuing import Continuer, campaign_stamp, first_lines
from nightcrew.server.dashboard.steering import (
    Action,
    Cancel,
    Continue,
    Pause,
    RetryAction,
    about_refusals,
    go_on,
    refused_in,
)


async def carry_out(
    watch: CampaignWatcher, fold: CampaignFold, continuer: Continuer, action: Action
) -> dict[str, Any]:
    """The answer is as for one run."""
    async with watch.steering:
        if isinstance(action, Continue):
            if way := await continuer.find_for_all(watch):
                return {"said": await go_on(action, campaign_stamp(watch, fold), way)}
            return {"said": f"{fold.record.listed.name} is going already, or has ended."}
        # A campaign that ends takes its server with it, perhaps in the middle of this.
        with suppress(BusDown):
            return await _try(watch, action)
        return await _try(watch, action)


async def _try(watch: CampaignWatcher, action: Action) -> dict[str, Any]:
    names_tasks = isinstance(action, RetryAction) and action.tasks
    if names_tasks or not isinstance(action, Pause | Cancel | RetryAction):
        raise NightcrewError("That order is about one repository. Give it on that one's page.")
    async with watch.opened() as opened:
        match action:
            case Pause():
                said = await give_to_all(opened, steering.pause, "pause")
            case Cancel():
                said = await give_to_all(opened, lambda state, _: steering.cancel(state), "cancel")
            case RetryAction():
                return await _retry(opened, action)
    return {"said": first_lines(said)}


async def _retry(opened: OpenCampaign, action: RetryAction) -> dict[str, Any]:
    def order(state: State, _: bool) -> steering.Order:
        given = steering.retry(state, (), action.cause)
        # The page says what it takes to go on, once for all repositories.
        return given if opened.attended else given._replace(needs_roles=False)

    steering.require_cause(action.cause)
    refused: list[str] = []
    for name in opened.repositories if action.refused is not None else ():
        if state := await state_of(opened.record, name):
            refused += (f"{task} in {name}" for task in refused_in(order(state, True), state))
    if question := about_refusals(action, refused):
        return question
    said = await give_to_all(opened, order, "nothing" if action.cause else "release")
    return {"said": first_lines(said)}
