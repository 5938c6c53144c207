"""What the day's and the month's budgets leave for one more run."""

from collections.abc import Sequence
from dataclasses import dataclass

from common.mission import DEFAULT_TOKENS, DEFAULT_USD, Mission
from common.run.budget import amount
from common.schedule import ScheduleSpec
from nightcrew.schedule import times
from nightcrew.schedule.book import Charge, Money

_DEFAULTS = {"usd": DEFAULT_USD, "tokens": DEFAULT_TOKENS}
# Less than this is what rounding leaves of nothing.
_DUST = 1e-9


@dataclass(frozen=True, slots=True)
class Exhausted:
    reason: str


def used(charges: Sequence[Charge], span: str, spec: ScheduleSpec, now: float) -> float:
    """A run counts for the day on which it started and, while it goes, for today as well."""
    since, unit = times.start_of(span, spec, now), span.partition("_")[2]
    return sum(c.amount.of(unit) for c in charges if c.at >= since or not c.settled)


def reserve(
    charges: Sequence[Charge], mission: Mission, spec: ScheduleSpec, spent: Money, now: float
) -> Money | Exhausted | None:
    """None is for waiting: a run that is going may yet give back what this one lacks."""
    granted: dict[str, float] = {}
    for span, limit in spec.spans().items():
        unit = span.partition("_")[2]
        own = getattr(mission.budget, unit)
        ceiling = _DEFAULTS[unit] if own is None else own
        wanted = max(0.0, ceiling - spent.of(unit)) if mission.model_labels() else 0.0
        left = limit - used(charges, span, spec, now)
        if wanted and left < wanted:
            if any(not charge.settled and charge.amount.of(unit) for charge in charges):
                return None
            if left < _DUST:
                return Exhausted(f"schedule.{span} ({amount(unit, limit)}) is used up.")
        granted[unit] = max(0.0, min(wanted, left, granted.get(unit, wanted)))
    return Money(**granted)
