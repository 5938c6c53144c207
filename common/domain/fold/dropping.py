"""Takes landed tasks off the branch. As in a rebase, the branch stays until the rest has passed."""

from common.domain.fold import rebase
from common.domain.fold.steering import roll_back
from common.domain.fold.withdrawing import withdraw
from common.domain.protocol.events import RolledBack
from common.domain.state.phases import Ended
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow

DROPPED = Ended("cancelled", "a person dropped it from the branch", "dropped")


def can_drop(state: State, row: TaskRow) -> bool:
    """It has landed, or is on its way to landing again in a rebase or after another drop."""
    if row.label == "accepted":
        return row.id not in state.landings[0].tasks and not state.mission.planner.together
    again = state.rewrites.rebase and not state.ended and row.id in state.rewrites.rebase.commits
    return bool(again) and not isinstance(row.phase, Ended)


def drop(state: State, tasks: tuple[str, ...]) -> bool:
    known = (state.tasks.rows[task] for task in tasks if task in state.tasks.rows)
    if not (rows := [row for row in known if can_drop(state, row)]):
        return False
    landed = {row.id for row in rows if row.label == "accepted"}
    if first := next((n for n, one in enumerate(state.landings) if landed & {*one.tasks}), None):
        rebase.begin(state)
        state.landings = list(state.landings)
        roll_back(state, RolledBack(state.landings[first - 1].head, lost=True, in_rebase=True))
    # Each is ended before any is passed on, so that none counts as blocked by another.
    for row in rows:
        withdraw(state, row)
        row.kept = None
        state.tasks.move(row, DROPPED)
    for row in rows:
        state.tasks.end(row, DROPPED)
    return True
