"""Holds `rejudge` to the day's and the month's budgets of the mission whose run it judges."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from common import models
from common.base.errors import NightcrewError
from common.bus.connection import connect
from common.domain.mission.mission import Budget, Ceilings
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.schedule import ScheduleSpec
from nightcrew.project.inputs import mission_file
from nightcrew.project.project import nearest
from nightcrew.runs.lookup import PATIENCE_SECONDS
from nightcrew.runs.rejudging.offline_review import ReviewBudget
from nightcrew.runs.schedules.account import Account
from nightcrew.runs.schedules.schedule_state import Money


@asynccontextmanager
async def funded(
    run_spec: RunSpec, judges: list[str], ceilings: Ceilings, nats: str | None
) -> AsyncIterator[ReviewBudget]:
    if not (pool := _pool(run_spec)):
        yield ReviewBudget(ceilings)
        return
    mission = run_spec.mission
    unpriced = [label for label in judges if not models.is_priced(mission.model(label))]
    if unpriced and (pool.daily_usd, pool.monthly_usd) != (None, None):
        raise NightcrewError(
            f"The schedule's budget in dollars cannot be enforced, because {unpriced[0]} has no "
            "known price. Give its table a price."
        )
    name, budget = f"rejudge {mission.name}", Budget(usd=ceilings.usd, tokens=ceilings.tokens)
    asked = replace(run_spec, mission=replace(mission, name=name, budget=budget))
    async with connect(nats, patience=PATIENCE_SECONDS) if nats else nullcontext() as bus:
        account = Account(pool, f"rejudge-{uuid.uuid4().hex}", bus)
        given = (await account.draw(asked, None)).mission.budget
        lowered = [key for key in ("usd", "tokens") if getattr(given, key) != getattr(budget, key)]
        review_budget = ReviewBudget(Ceilings(usd=given.usd, tokens=given.tokens), lowered)
        try:
            yield review_budget
        finally:
            worst = review_budget.ledger.spent + review_budget.ledger.reserved
            await account.close(Money(worst.usd, worst.tokens))


def _pool(run_spec: RunSpec) -> ScheduleSpec | None:
    """The mission's file, if it is at hand, may have been edited since the run."""
    with suppress(NightcrewError):
        mission = mission_file.load(nearest(Path("nightcrew.toml")), fleet=True)
        if mission.name == run_spec.mission.name:
            return mission.schedule and mission.schedule.budgets(mission.name)
    return run_spec.pool
