"""The life of a task.

    Waiting --> Ready --> Busy(work) --> Worked --> Busy(judge) --> Queued --> Ended(accepted)
                 ^  |         |                       |     |        ^  |
                 |  |         v                       |     v        |  |
                 |  |      Rejected <-----------------+  Unapproved -+  |
                 |  |       | | | ^-------------------------------------+ the gate's culprit
                 |  v       | | `--> Ended(failed)
       Again <---|----------' v
                 | Busy(plan) --> Ended(split)
                 `------------------------------------- Queued, after a textual conflict

`Again` is `Ready` for a further attempt, which counts against `budget.retries`. A task holds its
paths from `Ready` until it ends. With `planner.together` it gives them up in `Stacked`, which comes
after `Queued`. A task that an order interrupts keeps its phase, and goes back to it from `Waiting`.
`common.domain.fold.results` makes the moves that follow from a job's result,
`common.domain.fold.landing` those out of `Queued`, and `planner.rules.retries` chooses
the way out of `Rejected`.
"""

from typing import ClassVar

from common.base.record import Record
from common.domain.mission.task import Cause, Change, Rejection
from common.domain.protocol.events import Outcome


class Waiting(Record, frozen=True):
    """For the tasks that it comes after, for its paths, or for the plan's approval."""

    label: ClassVar[str] = "waiting"


class Ready(Record, frozen=True):
    label: ClassVar[str] = "waiting"


class Again(Record, frozen=True):
    label: ClassVar[str] = "waiting"


class Busy(Record, frozen=True):
    job: str
    label: str


class Worked(Record, frozen=True):
    change: Change
    label: ClassVar[str] = "judging"


class Uncounted(Record, frozen=True):
    """With `planner.findings` and no check: it waits for a run of that command, before `Worked`."""

    change: Change
    since: float
    label: ClassVar[str] = "judging"


class Rejected(Record, frozen=True):
    rejection: Rejection
    label: ClassVar[str] = "judging"


class Unapproved(Record, frozen=True):
    change: Change
    label: ClassVar[str] = "held"


class Queued(Record, frozen=True):
    change: Change
    since: float
    label: ClassVar[str] = "merging"


class Unreviewed(Queued, frozen=True):
    """In the merge queue before its review. A pass sends it back to `Worked`, and lands nothing."""


class Stacked(Record, frozen=True):
    """In the draft of `planner.together`. Other tasks may build on it."""

    label: ClassVar[str] = "merging"


class Interrupted(Record, frozen=True):
    """Its job, or its wait for approval of the `guarded` paths, is about to be taken up again."""

    was: Busy | Unapproved
    guarded: tuple[str, ...] = ()
    label: ClassVar[str] = "waiting"


class Ended(Record, frozen=True):
    outcome: Outcome
    reason: str | None = None
    cause: Cause | None = None

    @property
    def label(self) -> str:
        return self.outcome


_Begun = Busy | Uncounted | Worked | Rejected | Unapproved | Queued | Stacked | Interrupted
Phase = Waiting | Ready | Again | _Begun | Ended

OPEN = ("waiting", "planning", "working", "judging", "held", "merging")
DELIVERED = ("accepted", "skipped")
UNFINISHED = ("failed", "blocked", "cancelled")
LABELS = (*OPEN, *DELIVERED, "split", *UNFINISHED)
