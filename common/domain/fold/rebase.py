"""A rebase that is under way. Until it is over, the branch keeps what had landed before it."""

from common.domain.mission.task import Change
from common.domain.state.phases import Ended
from common.domain.state.state import Rebase, State
from common.domain.state.task_table import TaskRow


def begin(state: State) -> None:
    """Just before the run leaves its base. A second rebase keeps what the first one kept."""
    if state.rewrites.rebase is None:
        rows = state.tasks.rows
        commits = {task: rows[task].commit for one in state.landings for task in one.tasks}
        state.rewrites.rebase = Rebase(state.landings, commits) if commits else None
        state.rewrites.replaced += [Change(state.base, state.head)] * bool(commits)
    resume(state, state.rewrites.rebase)


def resume(state: State, rebase: Rebase | None) -> None:
    if rebase:
        state.rewrites.rebase = state.rewrites.last_rebase = rebase
        rebase.unsettled = list(rebase.commits)


def settle(state: State) -> None:
    """It is over once each task that had landed has landed again, or has failed to."""
    if state.rewrites.rebase is None or state.ended:
        return
    rows, unsettled = state.tasks.rows, state.rewrites.rebase.unsettled
    while unsettled and all(isinstance(c.phase, Ended) for c in rows[unsettled[-1]].leaves()):
        unsettled.pop()
    if not unsettled:
        state.rewrites.rebase = None


def cut_short(state: State) -> list[TaskRow]:
    """The tasks that the end of the run kept from landing again."""
    tasks = state.rewrites.rebase.unsettled if state.rewrites.rebase and state.ended else ()
    leaves = (leaf for task in tasks for leaf in state.tasks.rows[task].leaves())
    return [leaf for leaf in leaves if leaf.label == "cancelled" and not leaf.was_dropped]
