"""A pilot: a sample of the tasks, done before the rest are paid for."""

import hashlib

from common.domain.protocol import events as e
from common.domain.state.phases import Ready, Waiting
from common.domain.state.state import State
from common.domain.state.task_table import Card


def choose(state: State) -> e.Event | None:
    """Sample once planning is over. The order is a hash's: files listed together are alike."""
    ready, waiting = state.board.lane(Ready), state.board.lane(Waiting)
    if not ready or state.board.makers_ready or state.board.makers_begun:
        return None
    chosen = sorted(ready, key=lambda task: hashlib.sha256(task.encode()).digest())
    chosen = chosen[: state.pilot_size]
    # A plan that is mostly a chain has few tasks ready, so take those that they unlock.
    taken = set(chosen)
    for card in waiting.values():
        room = len(chosen) < (state.pilot_size or 0)
        if room and card.task.kind != "area" and card.unmet <= taken:
            chosen.append(card.id)
            taken.add(card.id)
    return e.PilotChosen(tuple(chosen))


def next_ready(state: State) -> Card | None:
    if state.pilot is None:
        # Areas and the skeleton make the tasks that there are to sample, so they always run.
        return next(iter(state.board.makers_ready.values()), None)
    todo = [state.board.cards[task] for task in state.pilot]
    for card in todo:
        if isinstance(card.phase, Ready):
            return card
        todo += card.parts
    return None
