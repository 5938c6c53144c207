"""With `planner.together`, changes gather in a draft, which lands as one commit or not at all."""

from msgspec.structs import replace

from common.domain.fold.results import reject
from common.domain.mission.task import Change, Rejection, Setback, Task
from common.domain.protocol.jobs import Gated
from common.domain.state.merging import WHOLE, Draft
from common.domain.state.phases import Ended, Queued, Ready, Stacked, Waiting
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow


def extend(state: State, result: Gated) -> Gated:
    """Add what was stacked to the draft, and return the result with what is left to settle."""
    draft = state.merging.draft
    if result.commits:
        draft.heads.append(result.head)
        draft.refusal = None
    redundant = result.redundant if draft.heads else ()
    draft.redundant.update(task for task in redundant if task not in draft.tasks)
    draft.redundant.difference_update(task for task, _ in result.commits)
    for task in (*(task for task, _ in result.commits), *redundant):
        draft.tasks[task] = None
        state.tasks.stack(state.tasks.rows[task])
    return replace(result, redundant=()) if redundant else result


def landed(state: State, result: Gated) -> Gated:
    """A result on the whole draft, as one on its tasks. Any other stays as it is."""
    if WHOLE not in (*dict(result.commits), *result.redundant):
        return result
    draft = state.merging.draft
    tasks = [row.id for row in unstack(state)]
    idle = set(tasks) if result.redundant else draft.redundant
    commits = tuple((task, result.head) for task in tasks if task not in idle)
    return replace(result, commits=commits, redundant=tuple(t for t in tasks if t in idle))


def unstack(state: State) -> list[TaskRow]:
    """Give up the draft, and return the tasks that wait in it."""
    draft, state.merging.draft = state.merging.draft, Draft()
    rows = (state.tasks.rows[task] for task in draft.tasks)
    return [row for row in rows if isinstance(row.phase, Stacked)]


def refuse(state: State, rejection: Rejection) -> None:
    """The gate fails on the whole. If it has been repaired before, that attempt has failed."""
    draft = state.merging.draft
    draft.refusal = rejection
    if draft.repair:
        row = state.tasks.rows[draft.repair]
        reject(state, row, rejection)
        row.setbacks[-1] = Setback(row.attempts, rejection, whole(state))


def add_repair(state: State, task: Task, rung: int) -> None:
    draft = state.merging.draft
    assert draft.refusal
    (row,) = state.tasks.add([task], state.iteration.number)
    row.rung, draft.repair = rung, row.id
    row.setbacks.append(Setback(0, draft.refusal, whole(state)))


def drop_stale_repairs(state: State, reopened: list[TaskRow]) -> None:
    """A repair is of one draft, unless it is begun. The next draft can get one of its own."""
    for row in reopened:
        begun = row.kept or not isinstance(row.phase, Waiting | Ready | Ended)
        stale = row.id != state.merging.draft.repair and not (begun and state.format > 1)
        if row.task.kind == "repair" and stale:
            row.handoff = ""
            state.tasks.end(row, Ended("skipped", "the change that it was to repair is redone"))


def abandon(state: State, reason: str) -> None:
    """Nothing lands. If the gate did not refuse them, the changes are kept for a `retry`."""
    refusal = state.merging.draft.refusal
    rows = unstack(state)
    for row in rows:
        assert row.change
        if refusal:
            row.setbacks.append(Setback(row.attempts, refusal, row.change))
            state.tasks.move(row, Ended("failed", f"{reason}: {refusal.reason}", "gate"))
        else:
            row.kept = Queued(row.change, state.elapsed)
            state.tasks.move(row, Ended("blocked", reason))


def whole(state: State) -> Change:
    return Change(state.head, state.work_start)
