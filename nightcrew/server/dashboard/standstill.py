"""What the page says of a run that will not go on by itself, and whether it offers Continue."""

from typing import Any

from common.base.text import clip
from common.domain.state.state import State
from nightcrew.server.dashboard.continuing import Continuation, stamp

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
    return {
        "text": text,
        "trouble": way.trouble and clip(way.trouble, 2000),
        "stamp": stamp(state) if way.start else None,
        "after_pilot": kind == "pilot",
    }


def _how(way: Continuation, kind: str | None) -> str:
    if not way.start:
        return way.instead
    if kind == "budget":
        return f"Continue takes in no edit, so after raising it in the mission use {way.command}."
    return f"Press Continue{' afterwards' * (kind == 'person')}, or use {way.command}."
