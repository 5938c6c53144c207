"""With `planner.together`, changes gather in a draft, which lands as one commit or not at all."""

from msgspec.structs import replace

from common.domain.fold.results import reject
from common.domain.mission.task import Change, Rejection, Setback, Task
from common.domain.protocol.jobs import Gated
from common.domain.state.merging import WHOLE, Draft
from common.domain.state.phases import Ended, Queued, Ready, Stacked, Waiting
from common.domain.state.state import State
from common.domain.state.task_table import Card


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
        state.board.stack(state.board.cards[task])
    return replace(result, redundant=()) if redundant else result


def landed(state: State, result: Gated) -> Gated:
    """A result on the whole draft, as one on its tasks. Any other stays as it is."""
    if WHOLE not in (*dict(result.commits), *result.redundant):
        return result
    draft = state.merging.draft
    tasks = [card.id for card in unstack(state)]
    idle = set(tasks) if result.redundant else draft.redundant
    commits = tuple((task, result.head) for task in tasks if task not in idle)
    return replace(result, commits=commits, redundant=tuple(t for t in tasks if t in idle))


def unstack(state: State) -> list[Card]:
    """Give up the draft, and return the tasks that wait in it."""
    draft, state.merging.draft = state.merging.draft, Draft()
    cards = (state.board.cards[task] for task in draft.tasks)
    return [card for card in cards if isinstance(card.phase, Stacked)]


def refuse(state: State, rejection: Rejection) -> None:
    """The gate fails on the whole. If it has been repaired before, that attempt has failed."""
    draft = state.merging.draft
    draft.refusal = rejection
    if draft.repair:
        card = state.board.cards[draft.repair]
        reject(state, card, rejection)
        card.setbacks[-1] = Setback(card.attempts, rejection, whole(state))


def add_repair(state: State, task: Task, rung: int) -> None:
    draft = state.merging.draft
    assert draft.refusal
    (card,) = state.board.add([task], state.iteration.number)
    card.rung, draft.repair = rung, card.id
    card.setbacks.append(Setback(0, draft.refusal, whole(state)))


def drop_stale_repairs(state: State, reopened: list[Card]) -> None:
    """A repair is of one draft, unless it is begun. The next draft can get one of its own."""
    for card in reopened:
        begun = card.kept or not isinstance(card.phase, Waiting | Ready | Ended)
        stale = card.id != state.merging.draft.repair and not (begun and state.format > 1)
        if card.task.kind == "repair" and stale:
            card.handoff = ""
            state.board.end(card, Ended("skipped", "the change that it was to repair is redone"))


def abandon(state: State, reason: str) -> None:
    """Nothing lands. If the gate did not refuse them, the changes are kept for a `retry`."""
    refusal = state.merging.draft.refusal
    cards = unstack(state)
    for card in cards:
        assert card.change
        if refusal:
            card.setbacks.append(Setback(card.attempts, refusal, card.change))
            state.board.move(card, Ended("failed", f"{reason}: {refusal.reason}", "gate"))
        else:
            card.kept = Queued(card.change, state.elapsed)
            state.board.move(card, Ended("blocked", reason))


def whole(state: State) -> Change:
    return Change(state.head, state.work_start)
