"""What a run of a campaign has to tell the others after a turn. Pure, like `decide`."""

from collections.abc import Iterator

from common.domain.protocol.requests import AcceptedChange
from common.domain.state.campaign import (
    EXAMPLES_PER_RUNG,
    Example,
    Learned,
    Shared,
    SharedRecord,
    Used,
)
from common.domain.state.ledger import AMOUNTS, Spend
from common.domain.state.state import State


def news(shared: Shared, run: str, state: State, written: int) -> Iterator[SharedRecord]:
    """`written` is the sequence of the run's last decision before this turn."""
    if used := _used(shared.used.get(run), run, state, written):
        yield used
    if lessons := state.learned[shared.lessons_from.get(run, 0) :]:
        yield Learned(run, tuple(lessons))
    if example := _example(shared, run, state):
        yield example


def _used(known: Used | None, run: str, state: State, written: int) -> Used | None:
    """Only a scheduler that has appended since the last record may lower it.

    Any other may have been replaced, by one that has granted calls which it knows nothing of.
    """
    known = known or Used(run, Spend(), Spend(), -1)
    spent, reserved = state.ledger.spent, state.ledger.reserved
    if not state.going:
        # Others must not wait for calls that no scheduler will hear the end of.
        spent, reserved = spent + reserved, Spend()
    if known.written >= written:
        spent, reserved = _larger(spent, known.spent), _larger(reserved, known.reserved)
    if (spent, reserved) == (known.spent, known.reserved):
        return None
    return Used(run, spent, reserved, max(written, known.written))


def _larger(one: Spend, other: Spend) -> Spend:
    return Spend(*(max(getattr(one, key), getattr(other, key)) for key in AMOUNTS))


def _example(shared: Shared, run: str, state: State) -> Example | None:
    """Of the latest landing, the change that took the highest rung."""
    if not (state.landings and any(rung.reads_prompt for rung in state.mission.worker)):
        return None
    rows = (state.tasks.rows.get(task) for task in state.landings[-1].tasks)
    landed = (row for row in rows if row and row.change and not row.change.empty)
    if (row := max(landed, key=lambda row: row.rung, default=None)) is None:
        return None
    alike = [example.change.run for example in shared.examples if example.rung == row.rung]
    if run in alike or len(alike) >= EXAMPLES_PER_RUNG:
        return None
    assert row.change
    shallow = state.run_spec.source.shallow
    return Example(AcceptedChange(row.id, row.task.title, row.change, run, shallow), row.rung)
