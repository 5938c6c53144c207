"""The state of one run. Only `common.domain.fold` changes it."""

from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from functools import partial

from common.base.histogram import JOB_EDGES, Histogram
from common.base.record import Record
from common.domain.mission.mission import Mission
from common.domain.mission.run_spec import Lesson, RunSpec, Source
from common.domain.mission.task import Change, Rejection
from common.domain.protocol.events import Halt, Marked, RunEnded
from common.domain.protocol.jobs import Audited, task_of
from common.domain.state.campaign import Elsewhere
from common.domain.state.experience import Experience
from common.domain.state.job_table import JobRow, JobTable
from common.domain.state.ledger import Ledger, Spend
from common.domain.state.merging import Merging
from common.domain.state.task_table import TaskRow, TaskTable

# A scheduler writes an entry at least this often. That bounds the running time that a crash
# leaves uncounted, and shows a much longer gap to be a sleeping host or a clock that was set.
CLOCK_ENTRY_SECONDS = 60.0
LONGEST_GAP = 2 * CLOCK_ENTRY_SECONDS


class PlanApproval(Record, frozen=True):
    since: float
    tasks: tuple[str, ...]


class ChangeApproval(Record, frozen=True):
    since: float
    paths: tuple[str, ...]


class Question(Record, frozen=True):
    since: float
    job: str
    key: str
    text: str
    default: str


Wait = PlanApproval | ChangeApproval | Question


class Landing(Record, frozen=True):
    """A state of the branch that passed the gate, and the tasks that led to it."""

    head: str
    tasks: tuple[str, ...] = ()
    # The version of the gate that it passed.
    gate: int = 1
    # The gate job that passed it, and so set the baseline for the changes after it.
    baseline: str | None = None


class DeliveredCommit(Record, frozen=True):
    id: str
    text: bytes


@dataclass(slots=True)
class Rebase:
    """What had landed on the earlier base: the states of the branch, and each task's commit."""

    landings: list[Landing]
    commits: dict[str, str | None]
    unsettled: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Iteration:
    number: int = 0
    plan_job: str | None = None
    planned: bool = False
    remark: str = ""
    gained: int = 0
    # Why a judge ended it early.
    cut: str | None = None
    # A person refused its plan and said why, which is something to plan again from.
    sent_back: bool = False
    audit_job: str | None = None
    audit: Audited | None = None
    # The job for the plan or the audit that was part paid for when the run ended.
    interrupted: str | None = None


@dataclass(slots=True)
class Streak:
    """Like failures with no success between them."""

    rejection: Rejection | None = None
    length: int = 0


@dataclass(slots=True)
class Rewrites:
    """What `rebase` and `rollback` are doing to the branch, and have done."""

    next_source: Source | None = None
    rebase: Rebase | None = None
    last_rebase: Rebase | None = None
    # Each result that was replaced, from its base to its head, and all the heads on the way.
    replaced: list[Change] = field(default_factory=list)
    former_heads: set[str] = field(default_factory=set)


@dataclass(slots=True)
class ShadowQueue:
    # Judge jobs whose changes the shadow judge has yet to be asked about, oldest first.
    due: OrderedDict[str, None] = field(default_factory=OrderedDict)
    open: OrderedDict[str, None] = field(default_factory=OrderedDict)
    # The elapsed time when any job but the shadow judge's last finished.
    last_result: float = 0.0


@dataclass(slots=True)
class FindingCounts:
    # By rule, when the run first looked.
    before: dict[str, int] | None = None
    # The latest `FindingsJob`.
    job: str | None = None


class Statistics:
    def __init__(self) -> None:
        self.verdicts, self.rejections = Counter[str](), Counter[str]()
        # Each model that has reviewed a change, with the first job in which it did.
        self.reviewers: dict[str, str] = {}
        # The time of all the finished jobs of tasks.
        self.task_seconds = 0.0
        self.attempt_times = Histogram.over(JOB_EDGES)
        self.gate_times = Histogram.over(JOB_EDGES)
        self.probe_times = Histogram.over(JOB_EDGES)
        # The total cost of the attempts by models that have finished, and their number.
        self.attempt_costs = (Spend(), 0)


class State:
    def __init__(self, run_spec: RunSpec, at: float) -> None:
        self.run_spec = run_spec
        self.version = 1
        self.format = 1
        self.started = at
        # The scheduler's clock at its latest entry, and the time that the run has been going.
        self.now = at
        self.elapsed = 0.0
        self.tasks = TaskTable()
        self.ledger = Ledger()
        self.jobs = JobTable(self.ledger, partial(getattr, self, "elapsed"))
        self.merging = Merging()
        self.iteration = Iteration()
        self.past_iterations: list[Iteration] = []
        self.landings: list[Landing] = []
        self.gate_version = 1
        self.rewrites = Rewrites()
        # With `commit.sign` or `commit.squash`: what the branch has for each gated commit.
        self.delivered: dict[str, DeliveredCommit] = {}
        self.waits: dict[str, Wait] = {}
        # The bytes done and in all of each process's slow download, since a job last finished.
        self.downloads: dict[str, tuple[int, int]] = {}
        # What the bus has lost, in words.
        self.losses: list[str] = []
        self.unproposed: list[str] = []
        self.lessons: list[Lesson] = []
        self.learned: list[Lesson] = []
        self.experience, self.findings = Experience(), FindingCounts()
        # By a change's commit, and whether the mark is on its copy with a planted fault.
        self.marks: dict[tuple[str, bool], Marked] = {}
        # The scheduler's clock when the run last got further, or was set going again.
        self.progressed = at
        self.statistics, self.shadow = Statistics(), ShadowQueue()
        # In a campaign: the time for which its other runs went and this one did not.
        self.seconds_elsewhere = 0.0
        # Not from the log, and never read by the fold. A scheduler sets it before it decides.
        self.elsewhere = Elsewhere()
        self.retries = 0
        self.streak = Streak()
        # The elapsed time at which a call last joined the line, left it, or settled.
        self.calls_moved = 0.0
        self.pilot_size: int | None = None
        self.pilot: tuple[str, ...] | None = None
        self.warned: set[str] = set()
        # Why a call did not fit the budget, while jobs are parked for it.
        self.shortfall: str | None = None
        self.halt: Halt | None = None
        self.stopped: Halt | None = None
        self.ended: RunEnded | None = None

    @property
    def mission(self) -> Mission:
        return self.run_spec.mission

    @property
    def spent_in_all(self) -> Spend:
        """What is gone from the budget, which the runs of a campaign share."""
        return self.ledger.spent + self.elsewhere.spent

    @property
    def taken_in_all(self) -> Spend:
        return self.spent_in_all + self.ledger.reserved + self.elsewhere.reserved

    @property
    def base(self) -> str:
        return self.run_spec.source.base

    @property
    def head(self) -> str:
        return self.landings[-1].head if self.landings else self.base

    @property
    def branch_landings(self) -> list[Landing]:
        """The states of the result branch that passed the gate. They lag during a rebase."""
        return self.rewrites.rebase.landings if self.rewrites.rebase else self.landings

    @property
    def branch_heads(self) -> list[str]:
        """Every commit that the branch may have been at. The last is where it belongs."""
        gated = (one.head for one in self.branch_landings)
        return list(dict.fromkeys(head for g in gated for head in (g, self.as_delivered(g))))

    @property
    def gated_branch_head(self) -> str:
        return landings[-1].head if (landings := self.branch_landings) else self.base

    @property
    def awaits_rewriting(self) -> bool:
        head = self.gated_branch_head
        return (
            self.mission.commit.rewrites and head != self.branch_base and head not in self.delivered
        )

    def as_delivered(self, gated: str) -> str:
        return known.id if (known := self.delivered.get(gated)) else gated

    def as_gated(self, commit: str) -> str:
        return next(
            (gated for gated, known in self.delivered.items() if known.id == commit), commit
        )

    def on_branch(self, commit: str) -> str:
        """The commit of the branch that holds a task's gated commit."""
        squashed = self.mission.commit.squash and self.gated_branch_head in self.delivered
        return self.branch_head if squashed else self.as_delivered(commit)

    @property
    def branch_base(self) -> str:
        return rebase.landings[0].head if (rebase := self.rewrites.rebase) else self.base

    @property
    def branch_head(self) -> str:
        return self.as_delivered(self.gated_branch_head)

    @property
    def work_start(self) -> str:
        """The commit from which new work starts."""
        drafted = self.merging.draft.heads
        return drafted[-1] if drafted else self.head

    @property
    def proven(self) -> bool:
        """Whether the head has passed the gate as the mission now defines it."""
        return bool(self.landings) and self.landings[-1].gate == self.gate_version

    @property
    def sound(self) -> bool:
        """Whether work may build on the head. Before a skeleton lands there is no gate to pass."""
        return self.proven or (self.mission.planner.initialize and not self.landings)

    @property
    def going(self) -> bool:
        return not (self.ended or self.stopped)

    def elapsed_at(self, now: float) -> float:
        gap = min(now - self.now, LONGEST_GAP)
        return self.elapsed + gap if gap > 0 and self.going else self.elapsed

    def task_row_of(self, job_row: JobRow) -> TaskRow | None:
        task = task_of(job_row.job)
        return None if task is None else self.tasks.rows[task]

    def subject_of(self, job_row: JobRow) -> str:
        """The name under which a job's question waits. A task may be named like a job."""
        taken = job_row.id in self.tasks.rows
        return task_of(job_row.job) or (f"job {job_row.id}" if taken else job_row.id)

    def standing(self) -> list[TaskRow]:
        """A model's newer plan replaces its older ones. Any other list of tasks stands whole."""
        rows, planner = list(self.tasks.rows.values()), self.mission.planner
        if not (planner.model and not planner.initialize and rows):
            return rows
        newest = max(row.iteration for row in rows)
        # No plan has made up for a task that a person reopened since.
        return [
            row
            for row in rows
            if any(max(other.iteration, other.reopened_in) >= newest for other in row.lineage())
        ]

    def spent_on(self, row: TaskRow) -> Spend:
        return sum((self.ledger.by_job.get(job, Spend()) for job in row.jobs), Spend())
