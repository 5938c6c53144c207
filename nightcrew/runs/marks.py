"""A person's marks on changes, by which `rejudge` scores the judges."""

from common.base.errors import NightcrewError
from common.base.text import one_line, some
from common.domain.protocol.events import Marked
from common.domain.state.state import State
from nightcrew.runs.lookup import find_task
from nightcrew.runs.steering import Order
from nightcrew.views.text.marks import judged_changes


def mark(
    state: State,
    task: str,
    good: bool | None,
    *,
    attempt: int | None = None,
    reason: str = "",
    planted: bool = False,
) -> Order:
    """With no `attempt`, the task's latest change."""
    row = find_task(state, task)
    if not (changes := judged_changes(state, row)):
        raise NightcrewError(f"{row.id} has no change that passed its check, so none to mark.")
    if (attempt := attempt or max(changes)) not in changes:
        known = some([str(number) for number in changes])
        raise NightcrewError(
            f"{row.id} has no such change from attempt {attempt}. It has: {known}."
        )
    if planted and not (row.label == "accepted" and row.change == changes[attempt]):
        raise NightcrewError(f"That change of {row.id} did not land, so no fault is planted in it.")
    what = f"attempt {attempt} of {row.id}" + " with its planted fault" * planted
    words = (
        f"Marked {what} {'good' if good else 'bad'}." if good is not None else f"Unmarked {what}."
    )
    if good is False and not planted and row.change == changes[attempt] and row.commit:
        words += " It stays on the branch."
    return Order(
        words, (Marked(row.id, changes[attempt].commit, good, one_line(reason, 600), planted),)
    )
