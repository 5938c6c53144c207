"""What a run needs a person for, in the form that the page shows."""

from itertools import islice
from typing import Any

from common.base.text import clip, one_line, some
from common.domain.protocol.jobs import Accept
from common.domain.state.phases import Ended
from common.domain.state.state import ChangeApproval, PlanApproval, Question, State
from common.test_runners.evidence import shorten
from nightcrew.runs import steering
from nightcrew.server.dashboard.tree import title_of
from nightcrew.views.text.narration import opinion
from nightcrew.views.text.planned import plan_approval
from nightcrew.views.text.summary import evidence, unfinished, whole_output
from nightcrew.views.text.warnings import idle_workers
from nightcrew.views.text.warnings import warnings_of as unproven

WAITS_SHOWN = 10
TASKS_PER_CAUSE = 3
OUTPUT_BYTES = 600
# Of a question, and of its default.
QUESTION_BYTES = 12_000


def needs(state: State, standstill: str | None) -> dict[str, Any]:
    return {
        "standstill": standstill,
        "waits": [wait(state, subject) for subject in islice(state.waits, WAITS_SHOWN)],
        "waiting": len(state.waits),
        "failures": _failures(state),
        "doubts": _warnings_of(state),
    }


def wait(state: State, subject: str) -> dict[str, Any]:
    row = state.tasks.rows.get(subject)
    shown = {
        "subject": subject,
        "stamp": steering.stamp(state, subject),
        "title": title_of(row) if row else "",
        "limit": state.mission.budget.human_wait,
        "since": state.waits[subject].since,
    }
    match held := state.waits[subject]:
        case PlanApproval(tasks=tasks):
            return shown | {"kind": "plan", "text": plan_approval(state, tasks)}
        case ChangeApproval(paths=paths):
            return shown | {"kind": "change", "text": f"Changes guarded paths: {some(paths)}"}
        case Question():
            text, default = clip(held.text, QUESTION_BYTES), clip(held.default, QUESTION_BYTES)
            return shown | {"kind": "question", "text": text, "default": default}


def _failures(state: State) -> list[dict[str, Any]]:
    return [
        {
            "state": label,
            "cause": cause,
            "count": len(rows),
            "tasks": [
                {"id": c.id, "title": title_of(c), "reason": one_line(reason, 600)}
                for c, reason in rows[:TASKS_PER_CAUSE]
            ],
            "output": shorten(evidence(rows[0][0]), OUTPUT_BYTES).strip(),
            "whole": whole_output(rows[0][0]),
        }
        for (label, cause), rows in unfinished(state).items()
    ]


def _warnings_of(state: State) -> list[str]:
    warnings_of = []
    verdict = state.iteration.audit and state.iteration.audit.verdict
    succeeded = state.ended and state.ended.status == "succeeded"
    if succeeded and verdict and not isinstance(verdict, Accept):
        warnings_of.append(f"done_when is met, but the judge on the goal: {opinion(verdict)}")
    ended = state.tasks.lane(Ended).values() if state.tasks.counts["skipped"] else ()
    if left := [c.id for c in ended if c.label == "skipped" and c.handoff and not c.verified]:
        warnings_of.append(
            f"Left unchanged by a model, with no check or reviewer to agree: {some(left)}"
        )
    if flaky := list(state.merging.flaky):
        warnings_of.append(
            f"Flaky tests, which failed and then passed on one tree: {some(flaky, 20)}"
        )
    more = (*unproven(state), *idle_workers(state)) if state.ended else ()
    return warnings_of + [one_line(f"{text} {output}", 600) for text, output in more]
