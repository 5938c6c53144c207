"""With `planner.together`: when the whole is gated, repaired or given up."""

from common.base.text import one_line, some
from common.domain.fold.together import whole
from common.domain.mission.task import Task
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Candidate
from common.domain.state.merging import WHOLE
from common.domain.state.phases import UNFINISHED, Stacked
from common.domain.state.state import State
from planner.rules.iteration import unfinished

_REPAIR = (
    "All the other tasks are done, and their changes are in your files. They can land only "
    "together, and the gate fails on them. Make it pass, and keep what they achieved."
)


def is_complete(state: State) -> bool:
    """Whether the draft has every change that it will get."""
    stacked = len(state.tasks.lane(Stacked))
    return bool(stacked) and stacked == state.tasks.open() and state.iteration.planned


def settle(state: State) -> e.Event | None:
    """What becomes of a complete draft, unless the gate is to decide."""
    draft, ladder = state.merging.draft, state.mission.worker
    failed = any(state.tasks.counts[label] for label in UNFINISHED)
    left = [row.id for row in unfinished(state)] if failed else []
    models = [number for number, rung in enumerate(ladder) if rung.spends_on]
    if draft.refusal and models and not draft.repair and not state.iteration.cut:
        rows = state.tasks.lane(Stacked).values()
        paths = tuple(dict.fromkeys(path for row in rows for path in row.task.paths))
        task = Task("repair", "Repair the whole change", _REPAIR, paths, kind="repair")
        return None if state.halt else e.RepairAdded(task, models[0])
    if draft.refusal:
        return e.DraftAbandoned("the changes can land only together, and they fail together")
    if left:
        return e.DraftAbandoned(f"the changes can land only together, and {some(left)} did not")
    return None


def candidate(state: State) -> Candidate:
    tasks = tuple(t for t in state.tasks.lane(Stacked) if t not in state.merging.draft.redundant)
    deleted = tuple(name for task in tasks for name in state.tasks.rows[task].deleted_tests)
    title = one_line(state.mission.goal)
    return Candidate(WHOLE, title, whole(state), parts=tasks, deleted_tests=deleted)
