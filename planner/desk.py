"""The scheduler's side of the asks in `common.asks`. Pure, like `decide`."""

from common import events as e
from common.asks import Answer, Ask, Briefing, Claim, LetGo, Proceed, Reserve, UseTool
from common.run.docket import Posting
from common.run.ledger import Spend
from common.run.state import State
from planner.treasury import refuse


def admit(state: State, ask: Ask) -> e.Event | None:
    """What to write down about an ask. Nothing, if it is a repeat or its job has moved on."""
    match ask:
        case Claim():
            posting = _claimable(state, ask)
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
    )
