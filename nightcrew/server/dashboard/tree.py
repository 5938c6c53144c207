"""One page of a run's tasks, each part under the task that it was split from."""

from typing import Any

from common.base.text import dollars, duration, one_line
from common.domain.state.phases import Ended
from common.domain.state.state import State
from common.domain.state.task_table import Card
from nightcrew.server.dashboard.stages import stage_counts, stage_of

PAGE = 25
# Room for two long paths, whose ends matter most.
TITLE_LENGTH = 600


def title_of(card: Card) -> str:
    return one_line(card.task.title, TITLE_LENGTH)


def page(
    state: State, attended: bool, *, label: str, stage: str, words: str, number: int
) -> dict[str, Any]:
    """The tasks in a state or a stage, if given, whose id, title, paths or cause hold `words`."""
    words = words.casefold().strip()

    def fits(card: Card) -> bool:
        if (label and card.label != label) or (stage and stage_of(state, card, attended) != stage):
            return False
        return not words or words in _searched(card).casefold()

    found: list[Card] = []
    todo = [card for card in reversed(state.board.cards.values()) if card.parent is None]
    while todo:
        if fits(card := todo.pop()):
            found.append(card)
        todo += reversed(card.parts)
    pages = max(1, -(-len(found) // PAGE))
    number = min(max(number, 1), pages)
    return {
        "rows": [_row(state, c, attended) for c in found[(number - 1) * PAGE : number * PAGE]],
        "found": len(found),
        "page": number,
        "pages": pages,
        "stages": stage_counts(state, attended),
    }


def _searched(card: Card) -> str:
    cause = isinstance(card.phase, Ended) and card.phase.cause
    return "\n".join(
        (card.id, card.task.title, *card.task.paths, f"cause:{cause}" if cause else "")
    )


def _row(state: State, card: Card, attended: bool) -> dict[str, Any]:
    usd = state.spent_on(card).usd
    return {
        "id": card.id,
        "title": title_of(card),
        "depth": len(card.lineage()) - 1,
        "state": card.label,
        "stage": stage_of(state, card, attended),
        "attempts": card.attempts,
        "time": duration(card.seconds) if card.seconds else "",
        "cost": dollars(usd) if usd else "",
    }
