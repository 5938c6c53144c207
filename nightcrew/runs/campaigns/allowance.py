"""Holds a campaign that a person starts to its schedule's budgets for the day and the month."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from common.domain.state.ledger import Spend
from nightcrew.runs.campaigns.follower import Follower
from nightcrew.runs.schedules.account import Account
from nightcrew.runs.schedules.schedule_state import Money


def spent_by(follower: Follower) -> Money:
    total = sum(follower.spent.values(), Spend())
    return Money(total.usd, total.tokens)


@asynccontextmanager
async def drawn_for(follower: Follower) -> AsyncIterator[None]:
    """One draw for all of its runs, since they have one budget."""
    campaign = follower.campaign
    if not campaign.pooled:
        yield
        return
    account = Account(
        campaign.pooled, follower.record.id, follower.bus if follower.submitted else None
    )
    campaign.mission = await account.draw_for(
        campaign.mission, spent_by(follower) if follower.spent else None
    )
    try:
        yield
    finally:
        # A fleet may yet spend the rest, and so may a run that could not be concluded.
        rows = follower.facts()["repositories"]
        goes_on = any(row["status"] == "running" or row.get("waiting") for row in rows)
        await account.close(
            None if follower.sessions or (follower.submitted and goes_on) else spent_by(follower)
        )
