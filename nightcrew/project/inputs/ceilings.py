"""Makes sure that a mission which uses models has a ceiling that can be enforced."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from common.base.errors import NightcrewError
from common.base.text import dollars, printable
from common.domain.mission.mission import DEFAULT_TOKENS, DEFAULT_USD, Mission
from common.domain.mission.schedule import ScheduleSpec
from common.models import is_priced
from common.runtime.jobs.policy import undefined_models
from nightcrew.project.inputs.toml_text import literal

_PRICE = "price = { input = 0.2, output = 0.8 }   # USD per million tokens"


def with_ceiling(
    mission: Mission, priced: Mapping[str, bool] | None = None
) -> tuple[Mission, str | None]:
    """The mission with a default ceiling if it needs one, and a sentence that says so.

    `priced` is what a fleet has said of its operator's models.
    """
    budget = mission.budget
    labels = dict.fromkeys(mission.model_labels().values())
    in_dollars = budget.usd is not None or budget.task.usd is not None
    if not labels or (budget.tokens is not None and not in_dollars):
        return mission, None
    # With no word from the fleet, a usd ceiling is left to its roles, and none is assumed.
    known = dict.fromkeys(undefined_models(mission).values(), in_dollars) | dict(priced or {})
    known |= {label: is_priced(mission.model(label)) for label in labels if label not in known}
    unpriced = next((label for label in labels if not known[label]), None)
    if unpriced and in_dollars:
        raise NightcrewError(printable(_ask_for_price(mission, unpriced)))
    if budget.usd is not None or budget.tokens is not None:
        return mission, None
    if unpriced:
        return replace(mission, budget=replace(budget, tokens=DEFAULT_TOKENS)), printable(
            f"The mission sets no budget and model {unpriced} has no known price, so the run "
            f"stops at {DEFAULT_TOKENS:,} tokens. Set budget.tokens to change that."
        )
    return replace(mission, budget=replace(budget, usd=DEFAULT_USD)), (
        f"The mission sets no budget, so the run stops at {dollars(DEFAULT_USD)}. "
        "Set budget.usd to change that."
    )


def with_pool(mission: Mission) -> tuple[Mission, ScheduleSpec | None]:
    """The schedule, if its budgets bind the mission. One in dollars needs the run's to be too."""
    spec = mission.schedule
    if not (spec and spec.spans() and mission.model_labels()):
        return mission, None
    if mission.budget.usd is None and (spec.daily_usd, spec.monthly_usd) != (None, None):
        mission = replace(mission, budget=replace(mission.budget, usd=DEFAULT_USD))
    return mission, spec


def _ask_for_price(mission: Mission, label: str) -> str:
    key = "budget.usd" if mission.budget.usd is not None else "budget.task.usd"
    if label in mission.models:
        fix = "Add its price to the mission file"
        table = [f"[models.{label if re.fullmatch(r'[A-Za-z0-9_-]+', label) else literal(label)}]"]
    else:
        # A table named like the short form takes its place, so no other line has to change.
        spec = mission.model(label)
        fix = "Check the model's name, or add its price to the mission file"
        table = [
            f"[models.{literal(label)}]",
            f"provider = {literal(spec.provider)}",
            f"name = {literal(spec.name)}",
        ]
    lines = "".join(f"\n    {line}" for line in (*table, _PRICE))
    return (
        f"{key} cannot be enforced, because model {label} has no known price. "
        f"{fix} (or limit tokens instead of usd):{lines}"
    )
