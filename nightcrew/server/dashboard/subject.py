"""The page of one task, one job or the plan: what `show` prints, cut to a size for a browser."""

import shlex
from contextlib import AsyncExitStack
from typing import Any

from common.base.text import clip, one_line, some
from common.base.threads import blocking
from common.domain.fold.dropping import can_drop
from common.domain.protocol.jobs import Job, JudgeJob, WorkJob
from common.domain.state.job_table import JobRow
from common.domain.state.phases import UNFINISHED
from common.domain.state.state import State
from common.domain.state.task_table import PLAN
from common.test_runners.evidence import evidence, failing_in
from nightcrew.runs.lookup import OpenRun, find_task
from nightcrew.server.dashboard import needs
from nightcrew.server.dashboard.run_watcher import RunWatcher
from nightcrew.server.dashboard.stages import stage_of
from nightcrew.server.dashboard.timeline import ending_of
from nightcrew.views.text import task_detail
from nightcrew.views.text.marks import marks_of
from nightcrew.views.text.narration import doing, worker_of

PART_BYTES, DIFF_BYTES = 12_000, 150_000
PARTS_PER_JOB = 300
JOBS_KEPT = 100


def outline(
    state: State, subject: str, attended: bool
) -> tuple[dict[str, Any], list[JobRow | task_detail.DetailPart]]:
    """What the fold knows of a subject, and its jobs. Raises if there is no such subject."""
    items: list[JobRow | task_detail.DetailPart]
    job = subject.removeprefix("job ")
    page: dict[str, Any] = {"run": state.mission.name, "id": subject, "facts": {}}
    if subject == PLAN:
        page["title"], items = "The plan", [*task_detail.planning(state)]
    elif job in state.jobs.all and subject not in state.tasks.rows:
        items = [state.jobs.all[job]]
        page["title"] = one_line(doing(state, state.jobs.all[job].job))
    else:
        row = find_task(state, subject)
        subject, items = row.id, list(task_detail.history(state, row))
        page |= {
            "id": row.id,
            "title": one_line(row.task.title, 1000),
            "state": row.label,
            "stage": stage_of(state, row, attended),
            "facts": {k: clip(v, PART_BYTES) for k, v in task_detail.facts(state, row).items()},
            "marks": [{"attempt": n, "good": good} for n, good in marks_of(state, row).items()],
            "droppable": row.label == "accepted" and can_drop(state, row),
            "dependents": some([other.id for other in state.tasks.dependents_of([row])], 20),
            "retriable": row.label in UNFINISHED and row.label != "blocked",
        }
    return page | {"wait": needs.wait(state, subject) if subject in state.waits else None}, items


async def chapters(
    watch: RunWatcher, state: State, items: list[JobRow | task_detail.DetailPart]
) -> list[dict[str, Any]]:
    """The store is opened at most once, and only for jobs that may have changed."""
    found, kept = [], watch.kept
    async with AsyncExitStack() as stack:
        opened: OpenRun | None = None
        for item in items:
            if isinstance(item, task_detail.DetailPart):
                title = task_detail.AFTER_THE_JUDGE
                found.append({"title": title, "ending": "bad", "parts": [_part(item)]})
                continue
            key = (item.id, item.status, item.epoch, item.result is None)
            chapter: dict[str, Any] = {
                "id": item.id,
                "title": _title(state, item.job),
                "took": task_detail.took(item),
                "began": item.since or None,
                "ending": ending_of(item.result) if item.result else task_detail.took(item),
            }
            growing = item.status == "running" and watch.attended
            if growing or (parts := kept.get(key)) is None:
                opened = opened or await stack.enter_async_context(watch.opened())
                whole = [part async for part in task_detail.parts(state, opened.log, item)]
                parts = await blocking(_fitted, whole, _show_command(opened, state, item.id))
                if not growing:
                    kept[key] = parts
            found.append(chapter | {"parts": parts})
    for stale in list(kept)[: -max(JOBS_KEPT, len(items))]:
        del kept[stale]
    return found


def _title(state: State, job: Job) -> str:
    """Without the task's title, which heads the page."""
    match job:
        case WorkJob():
            return f"Attempt {job.attempt} by {worker_of(state, job.task, job.rung)}"
        case JudgeJob():
            return f"Judging attempt {job.attempt}"
        case _:
            return one_line(doing(state, job))


def _show_command(opened: OpenRun, state: State, job: str) -> str:
    """It works from any folder."""
    log = opened.log
    run = [state.mission.name] if opened.folder else [log.run, "--nats", log.bus.address]
    return shlex.join(["nightcrew", "show", job, "--run", *run])


def _fitted(parts: list[task_detail.DetailPart], command: str) -> list[dict[str, Any]]:
    if (excess := len(parts) - PARTS_PER_JOB) > 0:
        gap = task_detail.DetailPart(
            "note", f"{excess:,} steps are left out. `{command}` has them."
        )
        first = PARTS_PER_JOB // 3
        parts = [*parts[:first], gap, *parts[first + excess :]]
    return [_part(_failures_first(part, command)) for part in parts]


def _failures_first(part: task_detail.DetailPart, command: str) -> task_detail.DetailPart:
    if part.kind != "command" or not part.body or len(part.body.encode()) <= PART_BYTES:
        return part
    shown = evidence(part.body)
    body = shown if failing_in(shown) else part.body
    return part._replace(body=f"{body}\n[The whole output: {command}]")


def _part(part: task_detail.DetailPart) -> dict[str, Any]:
    limit = DIFF_BYTES if part.kind == "diff" else PART_BYTES
    body = part.body and clip(part.body, limit)
    return part._replace(heading=clip(part.heading, PART_BYTES), body=body)._asdict()
