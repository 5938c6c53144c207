"""Jobs: what the scheduler asks of a role. Results: what the role answers."""

from typing import Literal

from msgspec import field

from common.base.record import Record, Tagged
from common.domain.mission.run_spec import Scaffold
from common.domain.mission.task import Change, FailedTest, Rejection, Setback, Task

Queue = Literal["plan", "work", "judge", "gate", "shadow"]

# The most failing tests that a result names.
NAMES_KEPT = 50
# The reason of a refusal begins so if the reviewer said nothing about the change.
NO_VERDICT = "no verdict could be had"


class PlanJob(Tagged, frozen=True):
    """Plan an iteration or, given a task, the tasks that replace it."""

    id: str
    iteration: int
    task: Task | None = None
    may_delegate: bool = False
    # What earlier work taught, in words for a model.
    notes: str = ""
    # Paths that `find` and `glob` have made tasks of already.
    covered: tuple[str, ...] = ()


class WorkJob(Tagged, frozen=True):
    """Make one attempt at a task."""

    id: str
    task: Task
    attempt: int
    rung: int
    setbacks: tuple[Setback, ...] = ()
    notes: str = ""
    # It was issued while the gate still ran on the base.
    early: bool = False


class JudgeJob(Tagged, frozen=True):
    """Give a verdict on a change. Of the worker's words it holds only why a check is repaired."""

    id: str
    task: Task
    attempt: int
    change: Change
    by_model: bool = False
    # An earlier attempt was refused, so the task is known to need something.
    retried: bool = False
    # The gate is quick, so the review waits until the change has passed it.
    gate_first: bool = False
    # The change has passed the gate, and is back for its review.
    passed_gate: bool = False
    # What an earlier attempt broke at the gate. If a probe shows that again, the review waits too.
    broke: tuple[FailedTest, ...] = ()
    # Why the reviewer refused earlier attempts.
    refusals: tuple[str, ...] = ()
    # A `FindingsJob` has seen that its findings are gone.
    counted: bool = False


class FindingsJob(Tagged, frozen=True):
    """See which of these changes leave findings in their paths, with one run for them all."""

    id: str
    changes: tuple[tuple[Task, Change], ...]


class Candidate(Record, frozen=True):
    task: str
    title: str
    change: Change
    # Set if the base has moved since the change was judged, so that its check is run again.
    recheck: Task | None = None
    # The tasks whose changes this one joins, which its commit names in place of `task`.
    parts: tuple[str, ...] = ()
    # With `recheck`: the base and the head that the run had before.
    former: Change | None = None
    # The names of the tests that it deletes with leave, which the baseline must not miss.
    deleted_tests: tuple[str, ...] = ()


class GateCapacity(Record, frozen=True):
    """How many gate runs a host may have at once: `copies`, or as many as it can hold."""

    copies: int | None = None
    # What one run was measured to use.
    cores: float | None = None
    memory_mb: int = 0


# Why a gate job is run:
#   prove    the gate on a base, or on the head after the gate was edited. It sets the baseline.
#   batch    the changes that wait, or all of them that are not suspected
#   split    a part of a batch that failed
#   prefix   the first so many changes, where parts pass alone and fail together
#   confirm  a suspect on the head
#   head     the head alone, to see that the gate can still pass
#   stack    no gate: the changes join the draft of `planner.together`
Purpose = Literal["prove", "batch", "split", "prefix", "confirm", "head", "stack"]


class GateJob(Tagged, frozen=True):
    """Stack changes on a commit, and run the gate or, as a probe, only some of its tests.

    It is issued with no purpose, and gets its content when a judge claims it. So each run is chosen
    with all that is known by then, however many judges there are.
    """

    id: str
    onto: str
    candidates: tuple[Candidate, ...] = ()
    purpose: Purpose | None = None
    room: GateCapacity = GateCapacity()
    # The time of its commits, so that every judge gives them the same ids.
    at: int = 0
    # The job that set the baseline of `onto`.
    baseline: str | None = None
    tests: tuple[FailedTest, ...] = ()
    # A probe is run this often, or until a test fails.
    repeats: int = 1
    # The job on the whole batch, of which these changes are a part.
    batch: str | None = None
    # No other gate job may begin until it ends.
    alone: bool = False


class Recheck(Record, frozen=True):
    """A delivered task, and the commit on which its check passed."""

    task: Task
    passed_on: str


class AuditJob(Tagged, frozen=True):
    """Check the branch against the goal at the end of an iteration."""

    id: str
    iteration: int
    review: bool = False
    notes: str = ""
    rechecks: tuple[Recheck, ...] = ()


class ShadowJob(Tagged, frozen=True):
    """Give a second opinion on the change of the job `judged`. No task waits for it."""

    id: str
    judged: str
    task: Task
    change: Change


Job = PlanJob | WorkJob | JudgeJob | FindingsJob | GateJob | AuditJob | ShadowJob


def queue_of(job: Job) -> Queue:
    match job:
        case PlanJob():
            return "plan"
        case WorkJob():
            return "plan" if job.task.kind == "skeleton" else "work"
        case JudgeJob() | FindingsJob() | AuditJob():
            return "judge"
        case GateJob():
            return "gate"
        case ShadowJob():
            return "shadow"


def task_of(job: Job) -> str | None:
    return job.task.id if isinstance(job, PlanJob | WorkJob | JudgeJob) and job.task else None


class Ticket(Record, frozen=True):
    """A job on its queue. Only the ticket with the newest number can claim the job."""

    run: str
    number: int
    job: Job


class Planned(Tagged, frozen=True):
    tasks: tuple[Task, ...]
    remark: str = ""
    # With `planner.findings`: how many there are of each rule.
    findings: dict[str, int] | None = None


class Attempted(Tagged, frozen=True):
    change: Change
    handoff: str = ""
    scaffold: Scaffold | None = None
    # What a command printed, if it changed nothing.
    output: str = ""
    # The task, if the worker has amended it.
    amended: Task | None = None


class Reviewer(Record, frozen=True):
    """The model that gave a verdict, and the version of what it was told about its duty."""

    model: str
    prompt: str


class Accept(Tagged, frozen=True):
    """Verdict: the change may join the merge queue."""

    verified: tuple[Literal["check", "review"], ...] = ()
    reason: str = ""
    # Changed paths that need a person's approval.
    guarded: tuple[str, ...] = ()
    # None here and below if commands alone gave the verdict.
    by: Reviewer | None = None
    # Manifests whose dependencies the change edits, with nothing known to install them.
    uninstalled: tuple[str, ...] = ()
    # Only commands have passed it. It comes back for its review if the gate passes.
    unreviewed: bool = False
    # What the reviewer says that it could not verify.
    unverified: tuple[str, ...] = ()
    deleted_tests: tuple[str, ...] = ()


class Retry(Tagged, frozen=True):
    """Verdict: the task goes back, narrower if it can be."""

    rejection: Rejection
    by: Reviewer | None = None


class EndIteration(Tagged, frozen=True):
    """Verdict: nothing new should start under this plan."""

    reason: str
    by: Reviewer | None = None


Verdict = Accept | Retry | EndIteration


def reason_of(verdict: Verdict) -> str:
    return verdict.rejection.reason if isinstance(verdict, Retry) else verdict.reason


class Clue(Record, frozen=True):
    """A test that failed and can be probed, and the changes that its failure points to."""

    test: FailedTest
    tasks: tuple[str, ...] = ()
    # What the gate's JUnit report calls it, if that is another name.
    name: str | None = None
    # The kind of error, if its failure names one.
    error: str | None = None


class ProbeTally(Record, frozen=True):
    """What a probe saw of one test. With neither a pass nor a failure, it did not run."""

    test: str
    passes: int = 0
    failures: int = 0
    error: str | None = None


class Gated(Tagged, frozen=True):
    passed: bool
    # The commit that was gated, and the commit that each task became on the way to it.
    head: str
    commits: tuple[tuple[str, str], ...] = ()
    conflicts: tuple[str, ...] = ()
    # Tasks whose change was there already.
    redundant: tuple[str, ...] = ()
    # None if nothing could be stacked, so that the gate was not run.
    seconds: float | None = None
    reason: str = ""
    output: str = ""
    # The tests that failed, as far as they can be named. On a pass, the base's known failures.
    failing: tuple[str, ...] = ()
    # The paths in which each of `conflicts` collided.
    collisions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Of a whole run that failed. `pointed` are the changes that it points to, the likeliest first.
    clues: tuple[Clue, ...] = ()
    pointed: tuple[str, ...] = ()
    # Of a probe, with the number of commands that it ran.
    tallies: tuple[ProbeTally, ...] = ()
    probes: int = 0
    # When the gate's command ran by its host's clock, what it used, and if all cores were busy.
    began: float = 0.0
    ended: float = 0.0
    cores: float | None = None
    memory_mb: int = 0
    crowded: bool = False
    unconfined: bool = False


class Audited(Tagged, frozen=True):
    # Why `done_when` failed, if it did.
    unmet: Rejection | None = None
    # The review model's view: accept is "reached", retry "more to do", end "drifting".
    verdict: Verdict | None = None
    # The delivered tasks whose checks no longer pass.
    regressed: dict[str, Rejection] = field(default_factory=dict)
    findings: dict[str, int] | None = None


class Counted(Tagged, frozen=True):
    # By task. The job's other tasks have no findings left.
    refused: dict[str, Rejection]


class Shadowed(Tagged, frozen=True):
    verdict: Verdict | None
    # Why there is no verdict.
    reason: str = ""


class Failed(Tagged, frozen=True):
    """The job ended without what it was for."""

    rejection: Rejection
    change: Change | None = None
    handoff: str = ""


Result = (
    Planned
    | Attempted
    | Accept
    | Retry
    | EndIteration
    | Gated
    | Counted
    | Audited
    | Shadowed
    | Failed
)
