"""A state as plain values, so that two folds of one log can be compared in full."""

from collections import deque
from dataclasses import fields, is_dataclass

from msgspec import Struct

from common.domain.state.job_table import JobRow
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow

# A scheduler empties the first two as it tells the bus, and the job table shares the rest.
_IGNORED = frozenset({"to_publish", "to_recall", "_ledger", "_elapsed"})
_ATOMS = (str, int, float, type(None), Struct, set, tuple, deque)


def likeness(state: State) -> dict[str, object]:
    parts = {name: _plain(value) for name, value in vars(state).items()}
    parts["cards"] = [_fields(row) for row in state.tasks.rows.values()]
    parts["postings"] = [_fields(job_row) for job_row in state.jobs.all.values()]
    return parts


def _fields(value: object) -> list[object]:
    assert is_dataclass(value)
    return [_plain(getattr(value, field.name)) for field in fields(value)]


def _plain(value: object) -> object:
    if isinstance(value, _ATOMS):
        return value
    if isinstance(value, TaskRow | JobRow):
        return value.id
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        # Merely looking at a default dictionary can leave an empty item in it.
        return {key: _plain(item) for key, item in value.items() if item} | {
            "order": [key for key, item in value.items() if isinstance(item, TaskRow | JobRow)]
        }
    if is_dataclass(value):
        return _fields(value)
    return {name: _plain(item) for name, item in vars(value).items() if name not in _IGNORED}
