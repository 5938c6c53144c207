"""A run at a glance. Its size does not grow with the number of tasks."""

import time
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from msgspec import to_builtins

from common.base.text import clip, dollars, duration, one_line
from common.domain.state import budget
from common.domain.state.phases import LABELS, UNFINISHED
from common.domain.state.state import State
from common.test_runners.evidence import shorten
from nightcrew.runs import steering
from nightcrew.server.dashboard.campaign_overview import budget_line
from nightcrew.server.dashboard.merge_queue import merge_queue
from nightcrew.server.dashboard.needs import needs
from nightcrew.server.dashboard.stages import run_stage, stage_counts
from nightcrew.server.dashboard.timeline import Timeline
from nightcrew.views.text import estimate
from nightcrew.views.text.findings import rule_counts
from nightcrew.views.text.summary import status_of
from nightcrew.views.text.waiting import waiting


def headline(state: State, history: Timeline, attended: bool) -> dict[str, Any]:
    status, reason = status_of(state, attended)
    counts, checkout = state.tasks.counts, state.run_spec.source.checkout
    return {
        "name": state.mission.name,
        "goal": one_line(state.mission.goal, 400),
        "repository": state.run_spec.repository or (PurePath(checkout).name if checkout else ""),
        "branch": state.mission.branch,
        "status": status,
        "reason": reason and clip(reason, 2000),
        "counts": {label: counts[label] for label in LABELS if counts[label]},
        "stage": run_stage(state, attended, history.rested),
        "stages": stage_counts(state, attended),
        "waiting": len(state.waits),
        "unfinished": sum(counts[label] for label in UNFINISHED),
        "spent": dollars(state.ledger.spent.usd),
        "time": duration(_now(state, attended)),
        "started": state.started,
        "last_active": history.last_active or state.started,
    }


def overview(
    state: State,
    history: Timeline,
    attended: bool,
    standstill: dict[str, Any] | None,
    shared: Sequence[dict[str, Any]] = (),
) -> dict[str, Any]:
    """In a campaign, `shared` has the budgets that all its runs use together."""
    now, counts = _now(state, attended), state.tasks.counts
    retriable = any(counts[label] for label in UNFINISHED) or steering.short_of_the_goal(state)
    return {
        "head": headline(state, history, attended),
        "standstill": standstill,
        "waiting_for": waiting(state, time.time()) if attended else None,
        "time_left": estimate.time_left(state) if attended else None,
        "output": shorten(state.ended.output, 2000) if state.ended else "",
        "gate_runs": len(state.merging.durations),
        "probe_runs": state.merging.probes,
        "can": {
            "pause": attended and state.going and not state.halt,
            "cancel": not state.ended,
            "retry": retriable,
            "forge": bool(state.mission.pull_request),
        },
        "needs": needs(state, standstill["text"] if standstill else None),
        "timeline": {"seconds": now, "queues": history.timeline(now, attended)},
        "findings": to_builtins(rule_counts(state)),
        "merging": merge_queue(state, now, attended),
        "spend": _spend(state, history, now, shared),
    }


def _now(state: State, attended: bool) -> float:
    return round(state.elapsed_at(time.time()) if attended else state.elapsed, 2)


def _spend(
    state: State, history: Timeline, now: float, shared: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    spent, usage = state.ledger.spent, budget.usage(state)
    if "time" in usage:
        usage["time"] = now, usage["time"][1]
    for line in shared:
        usage.pop(line["key"], None)
    key = "tokens" if spent.tokens and not spent.usd else "usd"
    return {
        "key": key,
        "seconds": now,
        "points": history.spend(key, now) if state.mission.model_labels() else [],
        "limit": usage[key][1] if key in usage else None,
        "budgets": [
            *(line | {"shared": True} for line in shared),
            *(budget_line(name, *amounts) for name, amounts in usage.items()),
        ],
        "models": [
            {
                "role": role,
                "model": model,
                "calls": tally.calls + tally.lost_calls,
                "cost": dollars(tally.usd + tally.lost_usd),
            }
            for (role, model), tally in state.ledger.tallies.items()
        ],
    }
