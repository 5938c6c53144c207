"""What the holder of a job must ask the scheduler before it acts, and the answers.

Every ask can be repeated: it carries an id, and the answer is read from the log's state.
An ask can outrun a report that was sent before it, so `after` is the log's sequence for the
holder's last report, and the scheduler reads that far first.
"""

from msgspec import field

from common.base.record import Record, Tagged
from common.domain.mission.run_spec import STORED_NAMES, Lesson, RunSpec
from common.domain.mission.task import Change
from common.domain.protocol.events import Call
from common.domain.protocol.jobs import GateJob


class Claim(Tagged, frozen=True):
    id: str
    job: str
    ticket: int
    holder: str
    # The queue's sequence for the ticket, which tells a redelivery from a second copy.
    message: int
    # The version of the run spec that the holder has already.
    version: int
    after: int = 0
    # The newest format of the log that the holder knows.
    format: int = 1


class Reserve(Tagged, frozen=True):
    epoch: int
    call: Call
    after: int = 0


class UseTool(Tagged, frozen=True):
    epoch: int
    job: str
    key: str
    after: int = 0


SchedulerRequest = Claim | Reserve | UseTool


class AcceptedChange(Record, frozen=True):
    task: str
    title: str
    change: Change
    # For one of another run of the campaign: that run, and where its history is cut off.
    run: str | None = None
    shallow: tuple[str, ...] = ()


class Briefing(Tagged, frozen=True, rename=STORED_NAMES):
    """The job is yours, until somebody claims it with a higher epoch."""

    epoch: int
    # The head when the job was first claimed. It stays the same for every later holder.
    start: str
    version: int
    run_spec: RunSpec | None = None
    lessons: tuple[Lesson, ...] = ()
    answers: dict[str, str] = field(default_factory=dict)
    # A gate job's content, which its ticket may lack.
    gate: GateJob | None = None
    # Of other tasks like this one: what the judge accepted, and why it refused.
    accepted: tuple[AcceptedChange, ...] = ()
    refusals: tuple[str, ...] = ()


class Proceed(Tagged, frozen=True):
    # For a call, how many of the extra output tokens that it asked for are reserved.
    extra: int = 0


class LetGo(Tagged, frozen=True):
    """The job is not yours."""

    # The ticket can never be claimed again. Any other must stay on its queue: the server takes
    # an acknowledgement from a former holder as readily as one from the present holder.
    obsolete: bool = False


SchedulerReply = Briefing | Proceed | LetGo


class Admission(Record, frozen=True):
    """A role's answer to somebody who is about to submit a mission."""

    refusal: str | None = None
    # Whether each of the operator's models that the mission names has a known price.
    priced: dict[str, bool] = field(default_factory=dict)
    # Whether commands see the submitter's checkout, on a host that has it.
    carries: bool = True
