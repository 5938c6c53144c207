"""A pilot: a sample of the tasks, done before the rest are paid for."""

import hashlib

from common import events as e
from common.run.board import Card
from common.run.phases import Ready, Waiting
from common.run.state import State


def areas_ready(state: State) -> bool:
    return _first_preliminary(state) is not None


def choose(state: State) -> e.Event | None:
    """Sample once planning is over. The order is a hash's: files listed together are alike."""
    ready, waiting = state.board.lane(Ready), state.board.lane(Waiting)
    if not ready or any(card.task.kind in ("area", "skeleton") for card in _in_flight(state)):
        return None
    chosen = sorted(ready, key=lambda task: hashlib.sha256(task.encode()).digest())
    chosen = chosen[: state.pilot_size]
    # A plan that is mostly a chain has few tasks ready, so take those that they unlock.
    taken = set(chosen)
    for card in waiting.values():
        if len(chosen) < (state.pilot_size or 0) and card.unmet <= taken:
            chosen.append(card.id)
            taken.add(card.id)
    return e.PilotChosen(tuple(chosen))


def next_ready(state: State) -> Card | None:
    if state.pilot is None:
        return _first_preliminary(state)
    todo = [state.board.cards[task] for task in state.pilot]
    for card in todo:
        if isinstance(card.phase, Ready):
            return card
        todo += card.parts
    return None


def _first_preliminary(state: State) -> Card | None:
    """Areas and the skeleton make the tasks that there are to sample, so they always run."""
    ready = state.board.lane(Ready).values()
    return next((card for card in ready if card.task.kind in ("area", "skeleton")), None)


def _in_flight(state: State) -> list[Card]:
    idle = ("waiting", "accepted", "skipped", "split", "failed", "blocked", "cancelled")
    return [card for card in state.board.cards.values() if card.label not in idle]
