"""Where a run and its tasks stand, for a person. It tells apart what their states do not.

A task's state is `working` from the moment that its job is issued, also while that job is on a
queue, parked by a pause, or waiting for an answer.
"""

from collections import Counter

from common.domain.state.phases import DELIVERED, UNFINISHED, Again, Busy, Ended, Ready, Waiting
from common.domain.state.state import State
from common.domain.state.task_table import PLAN, TaskRow

FOR_YOU = "waiting for you"
STAGES = (
    *(FOR_YOU, "planning", "working", "judging", "merging", "queued", "paused", "waiting"),
    *(*DELIVERED, "split", *UNFINISHED),
)


def stage_of(state: State, row: TaskRow, attended: bool) -> str:
    phase = row.phase
    if isinstance(phase, Ended):
        return row.label
    if row.id in state.waits or (not row.approved and PLAN in state.waits):
        return FOR_YOU
    if isinstance(phase, Waiting):
        return row.label
    if not (attended and state.going):
        return "paused"
    if isinstance(phase, Busy):
        status = state.jobs.all[phase.job].status
        return {"queued": "queued", "parked": "paused"}.get(status, row.label)
    if isinstance(phase, Ready | Again):
        return "paused" if state.halt else "queued"
    return row.label


def stage_counts(state: State, attended: bool) -> dict[str, int]:
    rows = state.tasks.rows.values()
    counts = (
        Counter(stage_of(state, row, attended) for row in rows)
        if state.tasks.open()
        else state.tasks.counts
    )
    return {stage: counts[stage] for stage in STAGES if counts[stage]}


def run_stage(state: State, attended: bool, rested: bool) -> str:
    """`rested` is whether the run has stopped or ended since it was last resumed."""
    if state.ended:
        return state.ended.status
    if state.stopped:
        return {"pause": "paused", "person": FOR_YOU}.get(state.stopped.kind, "stopped")
    if not attended:
        return "ready to continue" if rested else "interrupted"
    if state.halt:
        return "pausing" if state.halt.kind == "pause" else "stopping"
    idle = not (state.jobs.queued or state.jobs.running)
    return FOR_YOU if state.waits and idle else "running"
