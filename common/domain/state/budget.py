"""Compares what a run uses with its ceilings."""

from functools import lru_cache

from common.base.text import dollars, duration
from common.domain.mission.mission import Ceilings, seconds
from common.domain.state.ledger import AMOUNTS, Spend
from common.domain.state.state import State

# The scheduler asks for the same few durations at every step.
span = lru_cache(maxsize=256)(seconds)


def broken(ceilings: Ceilings, spend: Spend) -> str | None:
    """The first key whose ceiling `spend` would go over."""
    for key in AMOUNTS:
        limit = getattr(ceilings, key)
        if limit is not None and getattr(spend, key) > limit:
            return key
    return None


def usage(state: State) -> dict[str, tuple[float, float]]:
    """What is used and what is allowed, for each ceiling that the mission sets."""
    budget, spent = state.mission.budget, state.ledger.spent
    rows = (
        ("usd", spent.usd, budget.usd),
        ("tokens", spent.tokens, budget.tokens),
        ("model_calls", spent.model_calls, budget.model_calls),
        ("tool_calls", spent.tool_calls, budget.tool_calls),
        ("retries", state.retries, budget.retries),
        ("time", state.elapsed, span(budget.time) if budget.time else None),
        ("iterations", state.iteration.number, budget.iterations),
    )
    return {key: (used, limit) for key, used, limit in rows if limit is not None}


def amount(key: str, value: float) -> str:
    if key == "usd":
        return dollars(value)
    return duration(value) if key == "time" else f"{value:,.0f}"
