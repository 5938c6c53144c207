"""A pilot: a sample of the tasks, done before the rest are paid for."""

import hashlib

from common.domain.protocol import events as e
from common.domain.state.phases import Ready, Waiting
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow


def choose(state: State) -> e.Event | None:
    """Sample once planning is over. The order is a hash's: files listed together are alike."""
    ready, waiting = state.tasks.lane(Ready), state.tasks.lane(Waiting)
    if not ready or state.tasks.makers_ready or state.tasks.makers_begun:
        return None
    chosen = sorted(ready, key=lambda task: hashlib.sha256(task.encode()).digest())
    chosen = chosen[: state.pilot_size]
    # A plan that is mostly a chain has few tasks ready, so take those that they unlock.
    taken = set(chosen)
    for row in waiting.values():
        room = len(chosen) < (state.pilot_size or 0)
        if room and row.task.kind != "area" and row.unmet <= taken:
            chosen.append(row.id)
            taken.add(row.id)
    return e.PilotChosen(tuple(chosen))


def next_ready(state: State) -> TaskRow | None:
    if state.pilot is None:
        # Areas and the skeleton make the tasks that there are to sample, so they always run.
        return next(iter(state.tasks.makers_ready.values()), None)
    todo = [state.tasks.rows[task] for task in state.pilot]
    for row in todo:
        if isinstance(row.phase, Ready):
            return row
        todo += row.parts
    return None
