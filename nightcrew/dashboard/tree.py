"""One page of a run's tasks, each part under the task that it was split from."""

from typing import Any

from common.run.board import Card
from common.run.phases import Ended
from common.run.state import State
from common.text import dollars, duration, one_line

PAGE = 25


def page(state: State, label: str, words: str, number: int) -> dict[str, Any]:
    """The tasks in one state, if it is given, whose id, title, paths or cause hold `words`."""
    words = words.casefold().strip()

    def fits(card: Card) -> bool:
        if label and card.label != label:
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
    rows = [_row(state, card) for card in found[(number - 1) * PAGE : number * PAGE]]
    return {"rows": rows, "found": len(found), "page": number, "pages": pages}


def _searched(card: Card) -> str:
    cause = isinstance(card.phase, Ended) and card.phase.cause
    return "\n".join(
        (card.id, card.task.title, *card.task.paths, f"cause:{cause}" if cause else "")
    )


def _row(state: State, card: Card) -> dict[str, Any]:
    usd = state.spent_on(card).usd
    return {
        "id": card.id,
        "title": one_line(card.task.title),
        "depth": len(card.lineage()) - 1,
        "state": card.label,
        "attempts": card.attempts,
        "time": duration(card.seconds) if card.seconds else "",
        "cost": dollars(usd) if usd else "",
    }
