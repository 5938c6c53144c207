"""What becomes of a task whose attempt was refused: narrower, again, up the ladder, or failed."""

from msgspec.structs import replace

from common.base.text import some
from common.domain.mission.mission import Rung
from common.domain.mission.task import KINDS, Rejection, Task
from common.domain.protocol import events as e
from common.domain.protocol.jobs import PlanJob
from common.domain.state.phases import Rejected
from common.domain.state.state import State
from common.domain.state.task_table import Card
from planner.rules import notes

# A person or a ceiling said no, and another attempt would not change that.
_FINAL = ("denied", "budget")
# The same model would be sent the same request.
_NOT_ON_THIS_RUNG = ("request", "refusal")
_INITIALIZER = Rung(model="planner")


def remedy(state: State, card: Card) -> e.Event:
    assert isinstance(card.phase, Rejected)
    rejection, mission = card.phase.rejection, state.mission
    failed = e.TaskEnded(card.id, "failed", rejection.reason, rejection.cause)
    if rejection.cause in _FINAL or state.iteration.cut:
        return failed

    ladder = (_INITIALIZER,) if card.task.kind == "skeleton" else mission.worker
    rung = min(card.rung, len(ladder) - 1)
    about_the_work = KINDS[rejection.cause] not in ("environment", "provider")
    split = about_the_work and _divisible(state, card.task, ladder[rung])
    if split and card.task.kind == "group":
        return e.TaskSplit(card.id, _parts(card.task, rejection))

    limit = mission.budget.task.retries
    if limit is not None and card.retries >= limit:
        return failed
    if card.tries_on_rung < ladder[rung].tries and rejection.cause not in _NOT_ON_THIS_RUNG:
        return e.TaskRetried(card.id, rung)
    if about_the_work and _worth_replanning(state, card):
        account = notes.for_narrowing(card)
        return e.JobIssued(
            PlanJob(state.docket.next_id(), card.iteration, card.task, notes=account)
        )
    for higher in range(rung + 1, len(ladder)):
        if ladder[higher].model or card.task.kind != "repair":
            return e.TaskRetried(card.id, higher)
    # Somebody put these paths in one task, and they may pass only together. So this comes last.
    return e.TaskSplit(card.id, _parts(card.task, rejection)) if split else failed


def _divisible(state: State, task: Task, rung: Rung) -> bool:
    """Whether some of the task's paths can be worked on and checked without the others."""
    if len(task.paths) < 2 or task.kind == "repair" or state.mission.planner.model:
        return False
    return task.kind == "group" or "{paths}" in (state.charter.check(task) or rung.command or "")


def _parts(task: Task, rejection: Rejection) -> tuple[Task, ...]:
    """The suspects apart from the rest if some are known, and otherwise two halves."""
    blamed = frozenset(rejection.suspects)
    groups = (
        tuple(path for path in task.paths if path not in blamed),
        tuple(path for path in task.paths if path in blamed),
    )
    if not all(groups):
        middle = len(task.paths) // 2
        groups = task.paths[:middle], task.paths[middle:]
    stem = task.title.removesuffix(f" ({some(task.paths, 2)})")
    return tuple(
        replace(
            task,
            id=str(number),
            title=some(paths, 2) if task.kind == "group" else f"{stem} ({some(paths, 2)})",
            paths=paths,
            after=(),
        )
        for number, paths in enumerate(groups, 1)
    )


def _worth_replanning(state: State, card: Card) -> bool:
    """A planner model is asked once for a task, and never for the parts that it then made."""
    asked = any(other.narrowed and other.task.kind != "area" for other in card.lineage())
    return bool(state.mission.planner.model) and card.task.kind == "feature" and not asked
