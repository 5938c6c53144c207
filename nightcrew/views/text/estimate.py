"""What finishing a run would take, estimated from the tasks that have ended."""

import math
import statistics
from collections.abc import Sequence

from common.base.statistics import wilson
from common.base.text import count, dollars, duration
from common.domain.state import budget
from common.domain.state.phases import DELIVERED, OPEN
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from common.domain.state.time_left import seconds_left

_Z = 1.96
# Student's t for 95%, by degrees of freedom, where it is far from the normal's.
_T = (12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23)


def progress(state: State) -> str:
    counts = state.tasks.counts
    landed = [row for row in state.tasks.rows.values() if row.label == "accepted"]
    checked, reviewed = (sum(how in c.verified for c in landed) for how in ("check", "review"))
    return (
        f"Done: {count(len(landed) + counts['skipped'], 'task')}. Verified: {len(landed):,} passed "
        f"the gate, {checked:,} of them a check and {reviewed:,} a review. "
        f"Remaining: {state.tasks.open():,}. Failed: {counts['failed'] + counts['blocked']:,}."
    )


def spending(state: State) -> str:
    return ", ".join(
        f"{key} {budget.amount(key, used)} of {budget.amount(key, limit)}"
        for key, (used, limit) in budget.usage(state).items()
        if key != "iterations" or used > 1
    )


def time_left(state: State) -> str | None:
    left = seconds_left(state)
    return None if left is None else f"About {duration(left)} left, at the pace so far."


def cost_to_finish(state: State) -> str:
    sample, left = _sample(state)
    if not state.mission.model_labels():
        return "Finishing costs no money: this mission uses no model."
    if not left:
        return "What finishing would cost is unknown until there is a plan for the rest."
    paid = sum(_total(state, row, "usd") for row in left)
    if not sample:
        return (
            "No task has ended yet, so the cost of finishing is unknown. "
            f"The {count(len(left), 'open task')} took {dollars(paid)} so far."
        )
    priced = state.ledger.spent.usd > 0
    key, unit = ("usd", "") if priced else ("tokens", " tokens")
    paid = sum(_total(state, row, key) for row in left)
    low, middle, high = (
        budget.amount(key, max(0.0, value - paid))
        for value in _sum_of_more([_total(state, row, key) for row in sample], len(left))
    )
    spread = f"{low} to {high}; " if len(sample) > 1 else ""
    return (
        f"Finishing would cost about {middle}{unit} more "
        f"({spread}from {count(len(sample), 'ended task')})."
    )


def forecast(state: State, slots: int) -> list[str]:
    """For a pilot. Ranges are 95% intervals, and assume that the rest is like the sample."""
    sample, left = _sample(state)
    sample = [row for row in sample if row.id in (state.pilot or ())]
    if not sample:
        return ["No task of the pilot has ended, so there is nothing to estimate from."]
    landed = sum(all(part.label in DELIVERED for part in row.leaves()) for row in sample)
    least, most = wilson(landed, len(sample)) or (0.0, 1.0)
    times = _sum_of_more([_total(state, row, "seconds") for row in sample], len(left))
    gates = state.merging.durations or [0.0]
    # At best the gate's runs overlap with the work, and at worst each change has its own.
    gating = [
        statistics.fmean(gates) * n for n in (1, _gate_runs(state, len(left), sample), len(left))
    ]
    low, middle, high = (work / slots + gate for work, gate in zip(times, gating, strict=True))
    lines = [
        f"Success rate: {landed} of {len(sample)}, so {least:.0%} to {most:.0%} of the "
        f"{count(len(left), 'task')} left.",
        f"Time for the rest with {count(slots, 'worker')}: about {duration(middle)} "
        f"({duration(low)} to {duration(high)}).",
        cost_to_finish(state),
    ]
    if spent := state.ledger.spent.usd:
        rest = _sum_of_more([_total(state, row, "usd") for row in sample], len(left))
        low, middle, high = (spent + value for value in rest)
        lines.append(
            f"Cost of the whole run: about {dollars(middle)} ({dollars(low)} to {dollars(high)})."
        )
    return lines


def _gate_runs(state: State, tasks: int, sample: Sequence[TaskRow]) -> float:
    """A run for the batch, and a search for the changes that the gate will refuse."""
    setbacks = (setback for row in sample for part in row.leaves() for setback in part.setbacks)
    failures = tasks * sum(s.rejection.cause == "gate" for s in setbacks) / len(sample)
    if not failures or state.merging.probes:
        return min(tasks, 2 if failures else 1)
    return min(tasks, 1 + (failures + 1) * math.log2(1 + tasks / (failures + 1)))


def _sample(state: State) -> tuple[list[TaskRow], list[TaskRow]]:
    """The planned tasks that were worked to their end, and those that have not ended."""
    planned = [
        row
        for row in state.tasks.rows.values()
        if row.task.kind not in ("area", "skeleton")
        and (row.parent is None or row.parent.task.kind == "area")
    ]
    left = {row.id: row for row in planned if any(p.label in OPEN for p in row.leaves())}
    return [c for c in planned if c.attempts and c.id not in left], list(left.values())


def _total(state: State, row: TaskRow, key: str) -> float:
    own = row.seconds if key == "seconds" else getattr(state.spent_on(row), key)
    return float(own + sum(_total(state, part, key) for part in row.parts))


def _sum_of_more(values: list[float], more: int) -> tuple[float, float, float]:
    """A prediction interval, and its middle, for the sum of `more` further values."""
    n, middle = len(values), statistics.fmean(values) * more
    if n < 2:
        return middle, middle, middle
    t = _T[n - 2] if n - 2 < len(_T) else _Z + 2.5 / (n - 1)
    margin = t * statistics.stdev(values) * math.sqrt(more * more / n + more)
    return max(0.0, middle - margin), middle, middle + margin
