"""The scheduler's side of the asks in `common.domain.protocol.requests`. Pure, like `decide`."""

from common.base.text import one_line
from common.domain.protocol import events as e
from common.domain.protocol.jobs import GateJob
from common.domain.protocol.requests import (
    Answer,
    Ask,
    Briefing,
    Claim,
    LetGo,
    Proceed,
    Reserve,
    UseTool,
)
from common.domain.state.job_table import Posting
from common.domain.state.ledger import Spend
from common.domain.state.state import State
from planner.rules.budget_grants import refuse

UPGRADE_SECONDS = 120.0


def admit(state: State, ask: Ask) -> e.Event | None:
    """What to write down about an ask. Nothing, if it is a repeat or its job has moved on."""
    match ask:
        case Claim():
            posting = _claimable(state, ask)
            if posting and ask.format < e.FORMAT:
                return _halt_if_only_older_processes_come(state, ask)
            if posting and not (posting.claimed and posting.claimed.claim == ask.id):
                return e.JobClaimed(ask.job, ask.holder, ask.id, ask.message)
        case Reserve():
            posting = _held(state, ask.call.job, ask.epoch)
            if posting and ask.call.id not in posting.calls:
                return e.CallRequested(ask.call)
        case UseTool():
            posting = _held(state, ask.job, ask.epoch)
            if posting and ask.key not in posting.tools:
                return refuse(state, posting, Spend(tool_calls=1)) or e.ToolGranted(
                    ask.job, ask.key
                )
    return None


def answer(state: State, ask: Ask) -> Answer | None:
    """The answer to an ask that has been admitted. None while a call waits for its turn."""
    match ask:
        case Claim():
            posting = _claimable(state, ask)
            if posting and posting.claimed and posting.claimed.claim == ask.id:
                return _briefing(state, posting, ask.version)
            return LetGo(obsolete=posting is None)
        case Reserve():
            if not _held(state, ask.call.job, ask.epoch):
                return LetGo()
            if ask.call.id in state.ledger.waiting:
                return None
            return Proceed() if ask.call.id in state.ledger.out else LetGo()
        case UseTool():
            return Proceed() if _held(state, ask.job, ask.epoch) else LetGo()


def wants_content(state: State, ask: Ask) -> bool:
    """Whether it is a good claim of a gate job that has no content yet."""
    if not isinstance(ask, Claim) or ask.job not in state.merging.unassigned:
        return False
    return state.format == ask.format == e.FORMAT and bool(_claimable(state, ask))


def _halt_if_only_older_processes_come(state: State, claim: Claim) -> e.Event | None:
    """They get no job, since they would misread it. In a rolling upgrade, newer ones soon come."""
    if state.halt or state.docket.running or state.now - state.progressed < UPGRADE_SECONDS:
        return None
    reason = (
        f"{one_line(claim.holder)} reads format {claim.format}, and this run is stored in format "
        f"{e.FORMAT}. Upgrade nightcrew in every role"
    )
    return e.RunStopped(e.Halt("environment", reason))


def _claimable(state: State, claim: Claim) -> Posting | None:
    posting = state.docket.queued.get(claim.job) or state.docket.running.get(claim.job)
    if posting is None or posting.ticket != claim.ticket:
        return None
    if posting.status == "running" and posting.claimed and posting.claimed.message != claim.message:
        return None
    return posting


def _held(state: State, job: str, epoch: int) -> Posting | None:
    posting = state.docket.running.get(job)
    return posting if posting and posting.epoch == epoch else None


def _briefing(state: State, posting: Posting, known_version: int) -> Briefing:
    assert posting.start
    return Briefing(
        posting.epoch,
        posting.start,
        state.version,
        None if known_version == state.version else state.charter,
        tuple(state.lessons),
        dict(posting.answers),
        posting.job if isinstance(posting.job, GateJob) else None,
    )
