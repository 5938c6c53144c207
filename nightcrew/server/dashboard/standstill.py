"""What the page says of a run that will not go on by itself, and whether it offers Continue."""

from typing import Any

from common.base.text import clip
from common.domain.state.state import State
from nightcrew.server.dashboard.campaign_fold import CampaignFold
from nightcrew.server.dashboard.campaign_watcher import CampaignWatcher
from nightcrew.server.dashboard.continuing import (
    Continuation,
    campaign_stamp,
    is_after_pilot,
    stamp,
)
from nightcrew.views.text.campaign import campaign_summary

_CAUSES = {
    "budget": "The run is at a ceiling, and stops again unless that has been raised.",
    "breaker": "The run has stopped. Put the cause right first.",
    "environment": "The run has stopped. Put the cause right first.",
    "pause": "The run is paused.",
    "person": "The run has stopped until you decide.",
    "pilot": "The pilot is done, and its work is kept.",
}


def standstill(state: State, way: Continuation | None) -> dict[str, Any] | None:
    if way is None:
        return None
    kind = state.stopped.kind if state.stopped else None
    if way.under_way:
        text = way.under_way
    else:
        idle = (
            "The result has not been delivered."
            if state.ended
            else "Nothing is working on this run."
        )
        text = f"{_CAUSES[kind] if kind else idle} {_how(way, kind)}"
        if state.run_spec.repository and way.start and way.command:
            text += " That goes on with all repositories."
    return {
        "text": text,
        "trouble": way.trouble and clip(way.trouble, 2000),
        "stamp": stamp(state) if way.start else None,
        "after_pilot": kind == "pilot",
    }


def of_campaign(
    watch: CampaignWatcher, fold: CampaignFold, way: Continuation | None
) -> dict[str, Any] | None:
    if way is None:
        return None
    facts = campaign_summary("", fold.rows)
    kind = facts["stopped_by"]
    if facts["status"] == "running":
        cause = "Some repositories have stopped."
    elif facts["status"] == "stopped":
        cause = _CAUSES[kind] if kind else "Nothing is working on this run."
    elif any(row["status"] == "refused" for row in fold.rows):
        cause = "A repository that was refused is tried again. Put the cause right first."
    else:
        cause = "The run did not end as it should."
    return {
        "text": way.under_way or f"{cause} {_how(way, kind)}",
        "trouble": way.trouble and clip(way.trouble, 2000),
        "stamp": campaign_stamp(watch, fold) if way.start else None,
        "after_pilot": is_after_pilot(fold),
    }


def _how(way: Continuation, kind: str | None) -> str:
    if not way.start:
        return way.instead
    if not way.command:
        return "Press Continue."
    if kind == "budget":
        return f"Continue takes in no edit, so after raising it in the mission use {way.command}."
    return f"Press Continue{' afterwards' * (kind == 'person')}, or use {way.command}."
