"""Everything that can be written to a run's log.

Anyone may append a report. Only the run's scheduler appends decisions. A run's state is the
fold of both (`common.domain.fold.fold`), and an event that no longer applies is ignored there.
"""

from typing import Literal

from common.base.record import Record, Tagged
from common.domain.mission.mission import Role
from common.domain.mission.run_spec import STORED_NAMES, Lesson, RunSpec, Source
from common.domain.mission.task import Cause, Rejection, Task
from common.domain.protocol.conversation import Usage
from common.domain.protocol.jobs import GateJob, Job, Result

FORMAT = 2

Outcome = Literal["accepted", "skipped", "split", "failed", "blocked", "cancelled"]


class Halt(Record, frozen=True):
    """Why a run stands still. Unlike an end, a halt can be resumed."""

    kind: Literal["budget", "breaker", "pause", "person", "pilot", "environment"]
    reason: str


class Call(Record, frozen=True):
    """One request to a model, at its worst case."""

    id: str
    job: str
    role: Role
    model: str
    tokens: int
    usd: float
    # Output tokens that it would like beyond the smallest cap, and the price of each.
    extra: int = 0
    usd_per_extra: float = 0.0
    # The reply before it was cut off, so it waits for the extra rather than go without.
    insists: bool = False


# Reports from people.


class RunStarted(Tagged, frozen=True, rename=STORED_NAMES):
    run_spec: RunSpec


class MissionEdited(Tagged, frozen=True, rename=STORED_NAMES):
    run_spec: RunSpec
    changes: tuple[str, ...]


class Resumed(Tagged, frozen=True):
    # No process from before is alive, so its jobs need not wait for their leases to run out.
    alone: bool = False
    pilot: int | None = None
    lessons: tuple[Lesson, ...] = ()
    # In a campaign: how much of `budget.time` its runs have used by now.
    campaign_seconds: float = 0.0


class PauseRequested(Tagged, frozen=True):
    pass


class CancelRequested(Tagged, frozen=True):
    pass


class RetryRequested(Tagged, frozen=True):
    tasks: tuple[str, ...]


class RolledBack(Tagged, frozen=True):
    head: str
    # No person asked for it: the later heads are lost. Their changes go through the gate again.
    lost: bool = False
    # The branch is still where it was before the last rebase, and stays there meanwhile.
    in_rebase: bool = False


class Dropped(Tagged, frozen=True):
    """These landed tasks come off the branch. What landed with or after them is gated again."""

    tasks: tuple[str, ...]


class BaseMoved(Tagged, frozen=True):
    source: Source


class Ruled(Tagged, frozen=True):
    """An approval was given or refused. The scheduler writes this too, when nobody came."""

    subject: str
    approved: bool
    reason: str = ""
    by_default: bool = False
    # The wait that the person saw (`steering.wait_id`). It then settles no other.
    wait: str | None = None


class Answered(Tagged, frozen=True):
    subject: str
    text: str
    by_default: bool = False
    wait: str | None = None


class Marked(Tagged, frozen=True):
    """A person's word on whether a change is good, for scoring judges. It moves nothing."""

    task: str
    commit: str
    # None takes the mark away.
    good: bool | None
    reason: str = ""
    # It is about the copy of the change in which `rejudge` plants a fault.
    planted: bool = False


class Rewritten(Tagged, frozen=True):
    """Whoever delivers the branch has signed or squashed gated commits. The first one counts."""

    # Each gated commit, oldest first, with the whole commit object that stands for it.
    commits: tuple[tuple[str, bytes], ...]


# Reports from roles and their supervisor.


class JobFinished(Tagged, frozen=True):
    job: str
    result: Result
    # It counts only if the log has this claim. A log that has lost it may mean another job.
    claim: str | None = None


class JobReturned(Tagged, frozen=True):
    """The holder is shutting down, or with `trouble`, met something that only a person can fix."""

    job: str
    epoch: int
    trouble: str | None = None


class QuestionAsked(Tagged, frozen=True):
    job: str
    key: str
    question: str
    default: str


class HolderLost(Tagged, frozen=True):
    holder: str


class Downloading(Tagged, frozen=True):
    """A download that takes a while. The last such report of it has all the bytes."""

    holder: str
    done: int
    size: int


class BundlesLost(Tagged, frozen=True):
    """A job needs these tasks' work or, with none, the head's baseline. The bus has lost that."""

    job: str
    tasks: tuple[str, ...] = ()


class CallSettled(Tagged, frozen=True):
    call: str
    # "lost" may have been billed: `usage` at most, or else its worst case. The last three were not.
    ending: Literal["answered", "lost", "rate_limit", "outage", "refused"]
    usage: Usage | None = None
    usd: float = 0.0
    reason: str = ""
    overloaded: bool = False


# Decisions.


class SchedulerStarted(Tagged, frozen=True):
    holder: str


class RecordsLost(Tagged, frozen=True):
    """The bus has lost its latest records. They may have held jobs up to this number."""

    last_job: int
    calls: tuple[Call, ...] = ()
    # Only the queues are known to have lost any, and posting the jobs again puts that right.
    of_queues: bool = False


class FormatRaised(Tagged, frozen=True):
    """The log is folded by the rules of this format from here on. Every log begins in format 1."""

    format: int


class IterationStarted(Tagged, frozen=True):
    number: int
    tasks: tuple[Task, ...] = ()


class JobIssued(Tagged, frozen=True):
    job: Job


class JobClaimed(Tagged, frozen=True):
    job: str
    holder: str
    claim: str
    message: int


class JobsParked(Tagged, frozen=True):
    """These jobs give up their slots until the run is resumed."""

    jobs: tuple[str, ...]
    shortfall: str | None = None


class GateAssigned(Tagged, frozen=True):
    """A gate job gets its content, as a judge is about to claim it."""

    job: GateJob


class GatesCancelled(Tagged, frozen=True):
    jobs: tuple[str, ...]


class PassAccepted(Tagged, frozen=True):
    """What this gate job stacked becomes the head or, if it only stacked, the draft."""

    job: str
    # Its changes go to the reviewer instead, and the search goes on. In earlier logs it ended.
    searches_on: bool = False


class HeadRefused(Tagged, frozen=True):
    """The gate keeps failing with no change on top, last in this job."""

    job: str


class Blame(Record, frozen=True):
    task: str
    rejection: Rejection


class SearchEnded(Tagged, frozen=True):
    """Changes of the batch that neither landed nor are blamed wait for the next one."""

    blamed: tuple[Blame, ...] = ()


class RepairAdded(Tagged, frozen=True):
    task: Task
    rung: int


class DraftAbandoned(Tagged, frozen=True):
    reason: str


class CallRequested(Tagged, frozen=True):
    call: Call


class CallGranted(Tagged, frozen=True):
    call: str
    extra: int = 0


class ToolGranted(Tagged, frozen=True):
    job: str
    key: str


class TaskRejected(Tagged, frozen=True):
    task: str
    rejection: Rejection


class TaskRetried(Tagged, frozen=True):
    task: str
    rung: int


class TaskResumed(Tagged, frozen=True):
    """The job or the wait for approval that an order interrupted goes on."""

    task: str


class TaskSplit(Tagged, frozen=True):
    task: str
    parts: tuple[Task, ...]


class FeaturesReopened(Tagged, frozen=True):
    """Landed features fail their checks. Their commits stay, and new tasks do them again."""

    tasks: tuple[str, ...]


class TaskEnded(Tagged, frozen=True):
    task: str
    outcome: Outcome
    reason: str
    cause: Cause | None = None


class PlanProposed(Tagged, frozen=True):
    pass


class PilotChosen(Tagged, frozen=True):
    tasks: tuple[str, ...]


class BudgetWarned(Tagged, frozen=True):
    budget: str


class RunHalted(Tagged, frozen=True):
    """Nothing new starts. What is finished still lands, and then the run stops."""

    halt: Halt


class RunStopped(Tagged, frozen=True):
    halt: Halt


class RunEnded(Tagged, frozen=True):
    # "refused" is a run that could not begin: its gate or its task source is broken.
    status: Literal["succeeded", "incomplete", "cancelled", "refused"]
    reason: str | None = None
    output: str = ""


Event = (
    RunStarted
    | MissionEdited
    | Resumed
    | PauseRequested
    | CancelRequested
    | RetryRequested
    | RolledBack
    | Dropped
    | BaseMoved
    | Ruled
    | Answered
    | Marked
    | Rewritten
    | JobFinished
    | JobReturned
    | QuestionAsked
    | HolderLost
    | Downloading
    | BundlesLost
    | CallSettled
    | SchedulerStarted
    | RecordsLost
    | FormatRaised
    | IterationStarted
    | JobIssued
    | JobClaimed
    | JobsParked
    | GateAssigned
    | GatesCancelled
    | PassAccepted
    | HeadRefused
    | SearchEnded
    | RepairAdded
    | DraftAbandoned
    | CallRequested
    | CallGranted
    | ToolGranted
    | TaskRejected
    | TaskRetried
    | TaskResumed
    | TaskSplit
    | FeaturesReopened
    | TaskEnded
    | PlanProposed
    | PilotChosen
    | BudgetWarned
    | RunHalted
    | RunStopped
    | RunEnded
)


class LogEntry(Record, frozen=True):
    """One append: its events are in the log together or not at all."""

    format: int
    at: float
    events: tuple[Event, ...]
    # Set by the scheduler alone: the sequence of the last report that it had folded.
    seen: int | None = None
