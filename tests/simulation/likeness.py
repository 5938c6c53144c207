"""A state as plain values, so that two folds of one log can be compared in full."""

from collections import deque
from dataclasses import fields, is_dataclass

from msgspec import Struct

from common.domain.state.job_table import Posting
from common.domain.state.state import State
from common.domain.state.task_table import Card

# A scheduler empties the first two as it tells the bus, and the docket shares the rest.
_IGNORED = frozenset({"to_publish", "to_recall", "_ledger", "_elapsed"})
_ATOMS = (str, int, float, type(None), Struct, set, tuple, deque)


def likeness(state: State) -> dict[str, object]:
    parts = {name: _plain(value) for name, value in vars(state).items()}
    parts["cards"] = [_fields(card) for card in state.board.cards.values()]
    parts["postings"] = [_fields(posting) for posting in state.docket.all.values()]
    return parts


def _fields(value: object) -> list[object]:
    assert is_dataclass(value)
    return [_plain(getattr(value, field.name)) for field in fields(value)]


def _plain(value: object) -> object:
    if isinstance(value, _ATOMS):
        return value
    if isinstance(value, Card | Posting):
        return value.id
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        # Merely looking at a default dictionary can leave an empty item in it.
        return {key: _plain(item) for key, item in value.items() if item} | {
            "order": [key for key, item in value.items() if isinstance(item, Card | Posting)]
        }
    if is_dataclass(value):
        return _fields(value)
    return {name: _plain(item) for name, item in vars(value).items() if name not in _IGNORED}
