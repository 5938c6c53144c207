"""A later change can undo what an earlier one's check showed. These are the checks to run again."""

from collections import Counter

from common.domain.mission.scope import folders_above
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Recheck
from common.domain.state.phases import DELIVERED
from common.domain.state.state import State
from common.domain.state.task_table import Card

# Two features may each break the other for ever.
MOST_REOPENINGS = 2


def due(state: State) -> tuple[Recheck, ...]:
    """The judge leaves out those whose files turn out to be as they were."""
    cards = state.board.cards.values()
    landed = [card for card in cards if card.label == "accepted"]
    if not landed:
        return ()
    unbounded = bool(state.mission.repo.allow) or any(not card.task.paths for card in landed)
    owners = Counter(path for card in landed for path in card.task.paths)
    folders = {folder for path in owners for folder in folders_above(path)}

    def may_have_changed(card: Card, check: str) -> bool:
        if unbounded or "{paths}" not in check:
            return True
        own = card.label == "accepted"
        return any(
            owners[path] > own or path in folders or any(owners[f] for f in folders_above(path))
            for path in card.task.paths
        )

    found = []
    for card in cards:
        check = state.charter.check(card.task)
        if card.task.reopens or card.task.kind in ("skeleton", "repair") or not check:
            continue
        latest = next((c for c in (*card.reopened_as[::-1], card) if c.label in DELIVERED), None)
        if latest and latest.change and may_have_changed(card, check):
            found.append(Recheck(card.task, latest.change.commit))
    return tuple(found)


def broken_features(state: State) -> list[Card]:
    """Where `done_when` decides, they are only warned of, as other tasks are."""
    audit = state.iteration.audit
    tasks = audit.regressed if audit and not state.mission.done_when else {}
    return [card for task in tasks if (card := state.board.cards[task]).task.steps]


def reopen(state: State) -> e.Event | None:
    def worth_another_try(card: Card) -> bool:
        again = card.reopened_as
        return len(again) < MOST_REOPENINGS and all(other.label in DELIVERED for other in again)

    tasks = tuple(card.id for card in broken_features(state) if worth_another_try(card))
    return e.FeaturesReopened(tasks) if tasks and not state.iteration.cut else None
