"""The scheduler's side of the asks in `common.domain.protocol.requests`. Pure, like `decide`."""

from common.base.text import one_line
from common.domain.protocol import events as e
from common.domain.protocol.jobs import GateJob
from common.domain.protocol.requests import (
    Briefing,
    Claim,
    LetGo,
    Proceed,
    Reserve,
    SchedulerReply,
    SchedulerRequest,
    UseTool,
)
from common.domain.state.job_table import JobRow
from common.domain.state.ledger import Spend
from common.domain.state.state import State
from planner.rules import advice
from planner.rules.budget_grants import refuse

UPGRADE_SECONDS = 120.0


def admit(state: State, ask: SchedulerRequest) -> e.Event | None:
    """What to write down about an ask. Nothing, if it is a repeat or its job has moved on."""
    match ask:
        case Claim():
            job_row = _claimable(state, ask)
            if job_row and ask.format < e.FORMAT:
                return _halt_if_only_older_processes_come(state, ask)
            if job_row and not (job_row.claimed and job_row.claimed.claim == ask.id):
                return e.JobClaimed(ask.job, ask.holder, ask.id, ask.message)
        case Reserve():
            job_row = _held(state, ask.call.job, ask.epoch)
            if job_row and ask.call.id not in job_row.calls:
                return e.CallRequested(ask.call)
        case UseTool():
            job_row = _held(state, ask.job, ask.epoch)
            if job_row and ask.key not in job_row.tools:
                return refuse(state, job_row, Spend(tool_calls=1)) or e.ToolGranted(
                    ask.job, ask.key
                )
    return None


def answer(state: State, ask: SchedulerRequest) -> SchedulerReply | None:
    """The answer to an ask that has been admitted. None while a call waits for its turn."""
    match ask:
        case Claim():
            job_row = _claimable(state, ask)
            if job_row and job_row.claimed and job_row.claimed.claim == ask.id:
                return _briefing(state, job_row, ask.version)
            return LetGo(obsolete=job_row is None)
        case Reserve():
            if not _held(state, ask.call.job, ask.epoch):
                return LetGo()
            if ask.call.id in state.ledger.waiting:
                return None
            granted = state.ledger.out.get(ask.call.id)
            return Proceed(granted.extra) if granted else LetGo()
        case UseTool():
            return Proceed() if _held(state, ask.job, ask.epoch) else LetGo()


def wants_content(state: State, ask: SchedulerRequest) -> bool:
    """Whether it is a good claim of a gate job that has no content yet."""
    if not isinstance(ask, Claim) or ask.job not in state.merging.unassigned:
        return False
    return state.format == ask.format == e.FORMAT and bool(_claimable(state, ask))


def _halt_if_only_older_processes_come(state: State, claim: Claim) -> e.Event | None:
    """They get no job, since they would misread it. In a rolling upgrade, newer ones soon come."""
    if state.halt or state.jobs.running or state.now - state.progressed < UPGRADE_SECONDS:
        return None
    reason = (
        f"{one_line(claim.holder)} reads format {claim.format}, and this run is stored in format "
        f"{e.FORMAT}. Upgrade nightcrew in every role"
    )
    return e.RunStopped(e.Halt("environment", reason))


def _claimable(state: State, claim: Claim) -> JobRow | None:
    job_row = state.jobs.queued.get(claim.job) or state.jobs.running.get(claim.job)
    if job_row is None or job_row.ticket != claim.ticket:
        return None
    if job_row.status == "running" and job_row.claimed and job_row.claimed.message != claim.message:
        return None
    return job_row


def _held(state: State, job: str, epoch: int) -> JobRow | None:
    job_row = state.jobs.running.get(job)
    return job_row if job_row and job_row.epoch == epoch else None


def _briefing(state: State, job_row: JobRow, known_version: int) -> Briefing:
    assert job_row.start
    return Briefing(
        job_row.epoch,
        job_row.start,
        state.version,
        None if known_version == state.version else state.run_spec,
        advice.lessons(state, job_row.job),
        dict(job_row.answers),
        job_row.job if isinstance(job_row.job, GateJob) else None,
        advice.accepted_changes(state, job_row.job),
        advice.refusals(state, job_row.job),
    )
