"""The JSON summary of a run, and its exit code."""

import time
from collections import defaultdict
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from common.domain.state.phases import UNFINISHED, Ended
from common.domain.state.state import Question, State
from common.domain.state.task_table import TaskRow
from common.domain.state.time_left import seconds_left
from common.test_runners.evidence import shorten
from nightcrew.views.text.findings import rule_counts
from nightcrew.views.text.resuming import resume_command, window_of
from nightcrew.views.text.waiting import waiting
from nightcrew.views.text.warnings import warnings_of

EXIT_CODES = {
    "succeeded": 0,
    "running": 0,
    "incomplete": 1,
    "cancelled": 1,
    "refused": 2,
    "stopped": 3,
    "interrupted": 130,
}
OUTPUT_IN_REASON = 3000


def status_of(state: State, attended: bool) -> tuple[str, str | None]:
    if state.ended:
        return state.ended.status, state.ended.reason
    if state.stopped:
        return "stopped", state.stopped.reason
    if attended:
        return "running", f"stopping: {state.halt.reason}" if state.halt else None
    command = resume_command(state) if window_of(state) else "`nightcrew run`"
    return "interrupted", f"it waits for {command}"


def seconds_of(state: State, attended: bool) -> float:
    """The log has the time of the scheduler's last entry, which may be a minute old."""
    return state.elapsed_at(time.time()) if attended else state.elapsed


def unfinished(state: State) -> dict[tuple[str, str | None], list[tuple[TaskRow, str]]]:
    """The tasks that ended without landing, each with its reason, by their state and cause.

    Those that a later plan has replaced are left out once the run has succeeded without them.
    """
    succeeded = state.ended and state.ended.status == "succeeded"
    rows = state.standing() if succeeded else state.tasks.rows.values()
    groups = defaultdict[tuple[str, str | None], list[tuple[TaskRow, str]]](list)
    for row in rows:
        if isinstance(row.phase, Ended) and row.label in UNFINISHED:
            groups[row.label, row.phase.cause].append((row, row.phase.reason or ""))
    return dict(sorted(groups.items(), key=lambda group: UNFINISHED.index(group[0][0])))


def evidence(row: TaskRow) -> str:
    """The output that made a task fail."""
    if row.label != "failed" or not row.setbacks:
        return ""
    output = row.setbacks[-1].rejection.output
    if row.idle_output:
        return f"{output}\nThe worker changed nothing, and printed:\n{row.idle_output}".lstrip()
    return output


def whole_output(row: TaskRow) -> str:
    """The job or task for which `nightcrew show` prints all the output behind `evidence`."""
    return (row.setbacks and row.setbacks[-1].rejection.job) or row.id


def summary(state: State, attended: bool, obstacle: str | None = None) -> dict[str, Any]:
    status, reason = status_of(state, attended)
    if obstacle and state.ended:
        status, reason = "stopped", obstacle
    if state.ended and state.ended.output:
        reason = f"{reason}\n{shorten(state.ended.output, OUTPUT_IN_REASON)}"
    left = seconds_left(state) if attended else None
    tallies, spent = state.ledger.tallies.values(), state.ledger.spent
    return {
        "run": state.mission.name,
        "status": status,
        "reason": reason,
        "branch": state.mission.branch,
        "base": state.branch_base,
        "head": state.branch_head,
        "tasks": [_task(state, row) | _on_branch(state, row) for row in state.tasks.rows.values()],
        "gate_runs": len(state.merging.durations),
        "probe_runs": state.merging.probes,
        "redos": state.merging.redos,
        "usage": {
            "model_calls": round(spent.model_calls),
            "input_tokens": sum(t.input + t.cache_read + t.cache_write for t in tallies),
            "output_tokens": sum(t.output for t in tallies),
            "usd": round(spent.usd, 8),
            "tool_calls": round(spent.tool_calls),
            "lost_calls": sum(t.lost_calls for t in tallies),
            "by_role": [
                {
                    "role": role,
                    "model": model,
                    "model_calls": t.calls + t.lost_calls,
                    "input_tokens": t.input + t.cache_read + t.cache_write,
                    "cached_tokens": t.cache_read,
                    "output_tokens": t.output,
                    "usd": round(t.usd + t.lost_usd, 8),
                }
                for (role, model), t in state.ledger.tallies.items()
            ],
        },
        "warnings": [warning.text for warning in warnings_of(state)],
        "findings": to_builtins(rule_counts(state)),
        "flaky": list(state.merging.flaky),
        "known_failures": list(state.merging.known_failures),
        "iterations": state.iteration.number,
        "seconds": round(seconds_of(state, attended), 3),
        "seconds_left": None if left is None else round(left, 1),
        "waiting_for": waiting(state, time.time()) if attended else None,
        "stopped_by": state.stopped and state.stopped.kind,
        "waiting": [
            {"subject": subject, "question": wait.text if isinstance(wait, Question) else None}
            for subject, wait in state.waits.items()
        ],
    }


def without_a_run(status: str, reason: str) -> dict[str, Any]:
    """The same object for a command that ended before there was a run to describe."""
    usage = {"model_calls": 0, "input_tokens": 0, "output_tokens": 0, "usd": 0.0}
    unknown = dict.fromkeys(("run", "branch", "base", "head"))
    return unknown | {
        "status": status,
        "reason": reason,
        "tasks": [],
        "gate_runs": 0,
        "probe_runs": 0,
        "redos": 0,
        "usage": usage,
    }


def _task(state: State, row: TaskRow) -> dict[str, Any]:
    ended = row.phase if isinstance(row.phase, Ended) else None
    reason = ended and ended.reason
    if output := evidence(row) or (row.label == "skipped" and row.idle_output):
        reason = f"{reason}\n{shorten(output, OUTPUT_IN_REASON)}"
    return {
        "id": row.id,
        "title": row.task.title,
        "paths": list(row.task.paths),
        "state": row.label,
        "attempts": row.attempts,
        "reason": reason,
        "cause": ended and ended.cause,
        "commit": row.commit and state.on_branch(row.commit),
        "parent": row.parent and row.parent.id,
        "verified": verified_by(row),
        "unverified": list(row.unverified),
        "judged_by": row.judged_by and asdict(row.judged_by),
    }


def _on_branch(state: State, row: TaskRow) -> dict[str, Any]:
    """A run that ended in mid-rebase has the result that it had before."""
    if not (state.rewrites.rebase and state.ended):
        return {}
    if commit := state.rewrites.rebase.commits.get(row.id):
        commit = state.on_branch(commit)
        landed = {"state": "accepted", "commit": commit, "verified": [*row.verified, "gate"]}
        return landed | {"reason": None, "cause": None}
    if row.label == "accepted":
        return {"state": "cancelled", "reason": state.ended.reason, "commit": None, "verified": []}
    return {}


def verified_by(row: TaskRow) -> list[str]:
    if row.label == "accepted":
        return [*row.verified, "gate"]
    return list(row.verified) if row.label == "skipped" else []
