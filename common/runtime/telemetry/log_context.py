"""What a role's log lines are about, and what they must not show."""

from contextvars import ContextVar
from dataclasses import dataclass

from common.domain.protocol.jobs import Job, JudgeJob, ShadowJob, WorkJob, task_of


@dataclass(slots=True)
class Subject:
    run: str | None = None
    task: str | None = None
    attempt: int | None = None
    job: str | None = None
    mission_version: int | None = None

    @classmethod
    def of(cls, run: str, job: Job) -> "Subject":
        task = job.task.id if isinstance(job, ShadowJob) else task_of(job)
        attempt = job.attempt if isinstance(job, WorkJob | JudgeJob) else None
        return cls(run, task, attempt, job.id)


# Set by the asyncio task that holds a job, so that even a library's lines name that job.
subject: ContextVar[Subject | None] = ContextVar("subject", default=None)

# Variables that hold a model's key, whatever they are called. None is ever removed.
key_variables: set[str] = set()
