"""One page of a run's tasks, each part under the task that it was split from."""

from typing import Any

from common.base.text import dollars, duration, one_line
from common.domain.state.phases import Ended
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from nightcrew.server.dashboard.stages import stage_counts, stage_of

PAGE = 25
# Room for two long paths, whose ends matter most.
TITLE_LENGTH = 600


def title_of(row: TaskRow) -> str:
    return one_line(row.task.title, TITLE_LENGTH)


def page(
    state: State, attended: bool, *, label: str, stage: str, words: str, number: int
) -> dict[str, Any]:
    """The tasks in a state or a stage, if given, whose id, title, paths or cause hold `words`."""
    words = words.casefold().strip()

    def fits(row: TaskRow) -> bool:
        if (label and row.label != label) or (stage and stage_of(state, row, attended) != stage):
            return False
        return not words or words in _searched(row).casefold()

    found: list[TaskRow] = []
    todo = [row for row in reversed(state.tasks.rows.values()) if row.parent is None]
    while todo:
        if fits(row := todo.pop()):
            found.append(row)
        todo += reversed(row.parts)
    pages = max(1, -(-len(found) // PAGE))
    number = min(max(number, 1), pages)
    return {
        "rows": [_row(state, c, attended) for c in found[(number - 1) * PAGE : number * PAGE]],
        "found": len(found),
        "page": number,
        "pages": pages,
        "stages": stage_counts(state, attended),
    }


def _searched(row: TaskRow) -> str:
    cause = isinstance(row.phase, Ended) and row.phase.cause
    return "\n".join((row.id, row.task.title, *row.task.paths, f"cause:{cause}" if cause else ""))


def _row(state: State, row: TaskRow, attended: bool) -> dict[str, Any]:
    usd = state.spent_on(row).usd
    return {
        "id": row.id,
        "title": title_of(row),
        "depth": len(row.lineage()) - 1,
        "state": row.label,
        "stage": stage_of(state, row, attended),
        "attempts": row.attempts,
        "time": duration(row.seconds) if row.seconds else "",
        "cost": dollars(usd) if usd else "",
    }
