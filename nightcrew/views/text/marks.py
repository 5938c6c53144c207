"""Which of a task's changes a person can mark, and how they are marked."""

from common.domain.mission.task import Change
from common.domain.protocol.jobs import Accept, EndIteration, JudgeJob, Result, Retry
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow


def passed_commands(result: Result | None) -> bool:
    """What the commands refuse never comes before a review model."""
    by_review = isinstance(result, Retry) and result.rejection.cause in ("review", "no_verdict")
    return by_review or isinstance(result, Accept | EndIteration)


def judged_changes(state: State, row: TaskRow) -> dict[int, Change]:
    """By attempt."""
    return {
        job.attempt: job.change
        for job_row in (state.jobs.all[name] for name in row.jobs)
        if isinstance(job := job_row.job, JudgeJob)
        and not job.change.empty
        and passed_commands(job_row.result)
    }


def marks_of(state: State, row: TaskRow) -> dict[int, bool | None]:
    """For each attempt that can be marked, whether it is marked good."""
    found = {n: state.marks.get((c.commit, False)) for n, c in judged_changes(state, row).items()}
    return {attempt: marked.good if marked else None for attempt, marked in found.items()}
