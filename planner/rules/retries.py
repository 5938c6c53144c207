"""What becomes of a task whose attempt was refused: narrower, again, up the ladder, or failed."""

from msgspec.structs import replace

from common.base.text import some
from common.domain.mission.mission import Rung
from common.domain.mission.task import KINDS, Rejection, Task
from common.domain.protocol import events as e
from common.domain.protocol.jobs import PlanJob
from common.domain.state.phases import Rejected
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from planner.rules import notes

# A person, a ceiling or the judge's provider said no, and another attempt would not change that.
_FINAL = ("denied", "budget", "no_verdict")
# The same model would be sent the same request.
_NOT_ON_THIS_RUNG = ("request", "refusal")
_INITIALIZER = Rung(model="planner")


def remedy(state: State, row: TaskRow) -> e.Event:
    assert isinstance(row.phase, Rejected)
    rejection, mission = row.phase.rejection, state.mission
    failed = e.TaskEnded(row.id, "failed", rejection.reason, rejection.cause)
    if rejection.cause in _FINAL or state.iteration.cut:
        return failed

    ladder = (_INITIALIZER,) if row.task.kind == "skeleton" else state.run_spec.ladder(row.task)
    rung = min(row.rung, len(ladder) - 1)
    about_the_work = KINDS[rejection.cause] not in ("environment", "provider")
    split = about_the_work and _divisible(state, row.task, ladder[rung])
    if split and row.task.kind == "group":
        return e.TaskSplit(row.id, _parts(row.task, rejection))

    limit = mission.budget.task.retries
    if limit is not None and row.retries >= limit:
        return failed
    if row.tries_on_rung < ladder[rung].tries and rejection.cause not in _NOT_ON_THIS_RUNG:
        return e.TaskRetried(row.id, rung)
    if about_the_work and _worth_replanning(state, row):
        account = notes.for_narrowing(row)
        return e.JobIssued(PlanJob(state.jobs.next_id(), row.iteration, row.task, notes=account))
    for higher in range(rung + 1, len(ladder)):
        if ladder[higher].spends_on or row.task.kind != "repair":
            return e.TaskRetried(row.id, higher)
    # Somebody put these paths in one task, and they may pass only together. So this comes last.
    return e.TaskSplit(row.id, _parts(row.task, rejection)) if split else failed


def _divisible(state: State, task: Task, rung: Rung) -> bool:
    """Whether some of the task's paths can be worked on and checked without the others."""
    if len(task.paths) < 2 or task.kind == "group":
        return len(task.paths) > 1
    if task.kind == "repair" or state.mission.planner.model:
        return False
    return "{paths}" in (state.run_spec.check(task) or rung.command or "")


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
            findings=tuple(finding for finding in task.findings if finding.path in paths),
        )
        for number, paths in enumerate(groups, 1)
    )


def _worth_replanning(state: State, row: TaskRow) -> bool:
    """A planner model is asked once for a task, and never for the parts that it then made."""
    asked = any(other.narrowed and other.task.kind != "area" for other in row.lineage())
    return bool(state.mission.planner.model) and row.task.kind == "feature" and not asked
