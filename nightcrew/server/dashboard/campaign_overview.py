"""A campaign at a glance: its card in the list of runs, and its page."""

import time
from collections import Counter
from typing import Any

from common.base.text import clip, dollars, duration, one_line
from common.domain.state import budget
from common.domain.state.ledger import AMOUNTS, Spend
from common.domain.state.phases import UNFINISHED
from nightcrew.runs import steering
from nightcrew.server.dashboard.campaign_fold import CampaignFold
from nightcrew.server.dashboard.campaign_watcher import CampaignWatcher
from nightcrew.server.dashboard.pull_requests import shown
from nightcrew.server.dashboard.stages import FOR_YOU
from nightcrew.views.text.campaign import (
    NOT_STARTED,
    Facts,
    campaign_summary,
    remarks,
    table,
    task_states,
    totals,
)

REASON_BYTES = 3000
_UNENDED = ("running", "stopped", "interrupted")


def headline(fold: CampaignFold) -> dict[str, Any]:
    """It has the fields of a run's headline, with `repositories` and their `statuses`."""
    listed, latest = fold.record.listed, fold.latest()
    facts = campaign_summary(listed.name, fold.rows)
    counts = task_states(fold.rows)
    return {
        "name": listed.name,
        "goal": one_line(listed.goal, 400),
        "repository": "",
        "repositories": len(fold.rows),
        "statuses": dict(Counter(map(_status, fold.rows))),
        "branch": latest.mission.branch if latest else "",
        "status": facts["status"],
        "reason": facts["reason"],
        "counts": dict(counts),
        "stage": _stage(fold, facts),
        "stages": dict(counts),
        "waiting": sum(len(row.get("waiting", ())) for row in fold.rows),
        "unfinished": sum(counts[label] for label in UNFINISHED),
        "spent": dollars(_spent(fold).usd),
        "time": duration(_seconds(fold)),
        "started": fold.record.started,
        "last_active": latest.now if latest else listed.at,
    }


def overview(
    watch: CampaignWatcher, fold: CampaignFold, standstill: dict[str, Any] | None
) -> dict[str, Any]:
    rows = [watch.forge.applied_to(row) for row in fold.rows]
    facts, head = campaign_summary(fold.record.listed.name, rows), headline(fold)
    heads, cells = table(rows)
    states = filter(None, (fold.state_of(row["repository"]) for row in rows))
    reopens = any(map(steering.short_of_the_goal, states)) or "cancel" in fold.record.held.values()
    return {
        "head": head,
        "standstill": standstill,
        "can": {
            "pause": fold.attended and head["status"] == "running",
            "cancel": any(row["status"] in _UNENDED for row in rows),
            "retry": bool(head["unfinished"] or reopens) and head["status"] != "succeeded",
            "forge": any(row.get("pull_requests") for row in rows),
        },
        "table": {
            "heads": heads,
            "rows": [_row(watch, fold, *pair) for pair in zip(rows, cells, strict=True)],
        },
        "totals": totals(facts),
        "findings": facts["findings"],
        "budgets": shared_usage(fold),
        "forge": watch.forge.progress(),
    }


def shared_usage(fold: CampaignFold) -> list[dict[str, Any]]:
    """What all runs together have used of each ceiling that they share."""
    latest, spent = fold.latest(), _spent(fold)
    used = {key: getattr(spent, key) for key in AMOUNTS} | {"time": _seconds(fold)}
    limits = budget.usage(latest) if latest else {}
    return [budget_line(key, used[key], limit) for key, (_, limit) in limits.items() if key in used]


def budget_line(key: str, used: float, limit: float) -> dict[str, Any]:
    return {
        "key": key,
        "share": used / limit if limit else float(used > 0),
        "text": f"{budget.amount(key, used)} of {budget.amount(key, limit)}",
    }


def _row(watch: CampaignWatcher, fold: CampaignFold, row: Facts, cells: list[str]) -> Facts:
    name, reason, waiting = row["repository"], row["reason"] or "", len(row.get("waiting", ()))
    key = watch.key_of(fold.record.member(name).run, row["status"]) if fold.state_of(name) else None
    unstarted = [f"{NOT_STARTED}{', and is paused' * (name in fold.record.held)}"]
    return {
        "repository": name,
        "key": key,
        "status": _status(row),
        "cells": cells,
        "waiting": waiting,
        "remarks": unstarted if reason == NOT_STARTED else remarks(row),
        # A repository with no page has no other place for it.
        "output": "" if key else clip(reason.partition("\n")[2], REASON_BYTES),
        "pull_requests": [*map(shown, row.get("pull_requests", ()))],
    }


def _status(row: Facts) -> str:
    return "not started" if row["reason"] == NOT_STARTED else str(row["status"])


def _stage(fold: CampaignFold, facts: Facts) -> str:
    if facts["status"] == "running":
        running = [row for row in fold.rows if row["status"] == "running"]
        states = [fold.state_of(row["repository"]) for row in running]
        idle = all(s and s.waits and not (s.jobs.queued or s.jobs.running) for s in states)
        return FOR_YOU if idle else "running"
    if facts["status"] == "stopped":
        return {"pause": "paused", "person": FOR_YOU}.get(facts["stopped_by"], "stopped")
    return str(facts["status"])


def _spent(fold: CampaignFold) -> Spend:
    return sum((state.ledger.spent for state in fold.states()), Spend())


def _seconds(fold: CampaignFold) -> float:
    now = time.time()
    return max(
        (
            (state.elapsed_at(now) if fold.attended else state.elapsed) + state.seconds_elsewhere
            for state in fold.states()
        ),
        default=0.0,
    )
