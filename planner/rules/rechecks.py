"""A later change can undo what an earlier one's check showed. These are the checks to run again."""

from collections import Counter

from common.domain.mission.scope import folders_above
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Recheck
from common.domain.state.phases import DELIVERED
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow

# Two features may each break the other for ever.
MOST_REOPENINGS = 2


def due(state: State) -> tuple[Recheck, ...]:
    """The judge leaves out those whose files turn out to be as they were."""
    rows = state.tasks.rows.values()
    landed = [row for row in rows if row.label == "accepted"]
    if not landed:
        return ()
    unbounded = bool(state.mission.repo.allow) or any(
        row.task.widened or row.task.check_repair or not row.task.paths for row in landed
    )
    owners = Counter(path for row in landed for path in row.task.paths)
    folders = {folder for path in owners for folder in folders_above(path)}

    def may_have_changed(row: TaskRow, check: str) -> bool:
        if unbounded or "{paths}" not in check:
            return True
        own = row.label == "accepted"
        return any(
            owners[path] > own or path in folders or any(owners[f] for f in folders_above(path))
            for path in row.task.paths
        )

    found = []
    for row in rows:
        check = state.run_spec.check(row.task)
        if row.task.reopens or row.task.kind in ("skeleton", "repair") or not check:
            continue
        latest = next((c for c in (*row.reopened_as[::-1], row) if c.label in DELIVERED), None)
        if latest and latest.change and may_have_changed(row, check):
            found.append(Recheck(row.task, latest.change.commit))
    return tuple(found)


def broken_features(state: State) -> list[TaskRow]:
    """Where `done_when` decides, they are only warned of, as other tasks are."""
    audit = state.iteration.audit
    tasks = audit.regressed if audit and not state.mission.done_when else {}
    return [row for task in tasks if (row := state.tasks.rows[task]).task.steps]


def reopen(state: State) -> e.Event | None:
    def worth_another_try(row: TaskRow) -> bool:
        again = row.reopened_as
        return len(again) < MOST_REOPENINGS and all(other.label in DELIVERED for other in again)

    tasks = tuple(row.id for row in broken_features(state) if worth_another_try(row))
    return e.FeaturesReopened(tasks) if tasks and not state.iteration.cut else None
