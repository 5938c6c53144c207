"""Compares what a run uses with its ceilings."""

from common.mission import Ceilings, seconds
from common.run.ledger import AMOUNTS, Spend
from common.run.state import State
from common.text import dollars, duration


def broken(ceilings: Ceilings, spend: Spend) -> str | None:
    """The first key whose ceiling `spend` would go over."""
    for key in AMOUNTS:
        limit = getattr(ceilings, key)
        if limit is not None and getattr(spend, key) > limit:
            return key
    return None


def usage(state: State) -> dict[str, tuple[float, float]]:
    """What is used and what is allowed, for each ceiling that the mission sets."""
    budget = state.mission.budget
    pairs = {key: (getattr(state.ledger.spent, key), getattr(budget, key)) for key in AMOUNTS}
    pairs["retries"] = state.retries, budget.retries
    pairs["time"] = state.elapsed, seconds(budget.time) if budget.time else None
    pairs["iterations"] = state.iteration.number, budget.iterations
    return {key: pair for key, pair in pairs.items() if pair[1] is not None}


def amount(key: str, value: float) -> str:
    if key == "usd":
        return dollars(value)
    return duration(value) if key == "time" else f"{value:,.0f}"
