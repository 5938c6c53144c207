"""What the day's and the month's budgets leave for one more run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from common.domain.mission.mission import DEFAULT_TOKENS, DEFAULT_USD, Mission
from common.domain.mission.schedule import ScheduleSpec
from common.domain.state.budget import amount
from common.domain.state.state import State
from nightcrew.runs.schedules import times
from nightcrew.runs.schedules.schedule_state import Charge, Money

_DEFAULTS = {"usd": DEFAULT_USD, "tokens": DEFAULT_TOKENS}
# Less than this is what rounding leaves of nothing.
_DUST = 1e-9


@dataclass(frozen=True, slots=True)
class Exhausted:
    reason: str


def used(charges: Sequence[Charge], span: str, spec: ScheduleSpec, now: float) -> float:
    """A run counts for the day on which it started and, while it goes, for today as well."""
    since, unit = times.start_of(span, spec, now), unit_of(span)
    return sum(c.amount.of(unit) for c in charges if c.at >= since or not c.settled)


def reserve(
    charges: Sequence[Charge], mission: Mission, spec: ScheduleSpec, spent: Money, now: float
) -> Money | Exhausted | None:
    """None is for waiting: a run that is going may yet give back what this one lacks."""
    for span, wanted, left in _needs(charges, mission, spec, spent, now):
        if wanted and left < wanted:
            if any(not charge.settled and charge.amount.of(unit_of(span)) for charge in charges):
                return None
            if left < _DUST:
                return Exhausted(f"{standing(charges, span, spec, now)}.")
    return grant(charges, mission, spec, spent, now)


def grant(
    charges: Sequence[Charge], mission: Mission, spec: ScheduleSpec, spent: Money, now: float
) -> Money:
    """What the run's own budget still allows it, as far as that is left right now."""
    granted: dict[str, float] = {}
    for span, wanted, left in _needs(charges, mission, spec, spent, now):
        unit = unit_of(span)
        granted[unit] = max(0.0, min(wanted, left, granted.get(unit, wanted)))
    return Money(**granted)


def standing(charges: Sequence[Charge], span: str, spec: ScheduleSpec, now: float) -> str:
    """For people, who may wonder where the money went."""
    unit, limit = unit_of(span), spec.spans()[span]
    left = limit - used(charges, span, spec, now)
    words = f"schedule.{span} ({amount(unit, limit)}) " + (
        "is used up" if left < _DUST else f"has {amount(unit, left)} left"
    )
    for share, whose in (
        ([c for c in charges if not c.settled], "is reserved for runs that are going"),
        ([c for c in charges if c.settled and c.by_hand], "went to runs started by hand"),
    ):
        if part := used(share, span, spec, now):
            words += f", and {amount(unit, part)} {whose}"
    return words


def capped(mission: Mission, ceiling: Money) -> Mission:
    budget = mission.budget
    if not mission.model_labels():
        return mission
    if (usd := ceiling.usd) is not None:
        budget = replace(budget, usd=usd if budget.usd is None else min(usd, budget.usd))
    if (tokens := ceiling.tokens) is not None:
        own = tokens if budget.tokens is None else budget.tokens
        budget = replace(budget, tokens=int(min(tokens, own)))
    return replace(mission, budget=budget)


def spent_by(state: State) -> Money:
    """With the calls that are on their way, at their worst."""
    worst = state.ledger.spent + state.ledger.reserved
    return Money(worst.usd, worst.tokens)


def unit_of(span: str) -> str:
    return span.partition("_")[2]


def _needs(
    charges: Sequence[Charge], mission: Mission, spec: ScheduleSpec, spent: Money, now: float
) -> Iterator[tuple[str, float, float]]:
    """Each span, with what the run wants of it and what it has left."""
    for span, limit in spec.spans().items():
        own = getattr(mission.budget, unit := unit_of(span))
        ceiling = _DEFAULTS[unit] if own is None else own
        wanted = max(0.0, ceiling - spent.of(unit)) if mission.model_labels() else 0.0
        yield span, wanted, limit - used(charges, span, spec, now)
