"""Who did what an event tells of, and on which job: for `logs --role` and `logs --json`."""

from common.base.masking import known_secrets
from common.domain.protocol import events as e
from common.domain.protocol.jobs import Job, queue_of
from common.domain.state.state import State
from common.runtime.telemetry.log_context import Subject
from nightcrew.host import logs
from nightcrew.views.text.narration import Line

_ROLES = {
    "plan": "planner",
    "work": "worker",
    "judge": "judge",
    "gate": "judge",
    "shadow": "shadow",
}
_BY_PEOPLE = (
    e.RunStarted
    | e.MissionEdited
    | e.Resumed
    | e.PauseRequested
    | e.CancelRequested
    | e.RetryRequested
    | e.RolledBack
    | e.Dropped
    | e.Marked
    | e.Rewritten
    | e.BaseMoved
)


def role_of(state: State, event: e.Event) -> str | None:
    """None for what a person did. The scheduler's decisions are the planner's."""
    if job := _job_of(state, event):
        return _ROLES[queue_of(job)]
    if isinstance(event, e.HolderLost | e.Downloading):
        return event.holder.partition("-")[0]
    if isinstance(event, e.Ruled | e.Answered):
        return "planner" if event.by_default else None
    return None if isinstance(event, _BY_PEOPLE) else "planner"


def as_record(state: State, event: e.Event, at: float, line: Line) -> str:
    """With the fields of a role's own log, so that one filter serves both."""
    job, name = _job_of(state, event), state.mission.name
    subject = Subject.of(name, job) if job else Subject(name)
    subject.task, subject.mission_version = line.task or subject.task, state.version
    if subject.attempt is None and (row := state.tasks.rows.get(subject.task or "")):
        subject.attempt = row.attempts or None
    message = known_secrets().mask(line.text)
    return logs.as_json(at, "info", role_of(state, event), subject, message)


def _job_of(state: State, event: e.Event) -> Job | None:
    match event:
        case e.JobClaimed() | e.JobFinished() | e.JobReturned() | e.QuestionAsked():
            return state.jobs.all[event.job].job
        case e.CallSettled():
            # A call's id starts with its job's.
            job_row = state.jobs.all.get(event.call.partition(".")[0])
            return job_row.job if job_row else None
        case _:
            return None
