"""The state of one run. Only `common.run.fold` and the modules that it calls change it."""

from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from common.charter import Charter, Lesson, Source
from common.events import Halt, RunEnded
from common.histogram import JOB_EDGES, Histogram
from common.jobs import Audited, WorkJob, task_of
from common.mission import Mission
from common.record import Record
from common.run.board import PLAN, Board, Card
from common.run.docket import Docket, Posting
from common.run.ledger import Ledger, Spend
from common.run.merging import Bisection, Merging
from common.run.phases import Busy, Interrupted, Queued, Ready, Stacked, Unapproved, Waiting
from common.task import Change, Rejection

MAX_LESSONS = 20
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


class State:
    def __init__(self, charter: Charter, at: float) -> None:
        self.charter = charter
        self.version = 1
        self.format = 1
        self.started = at
        # The scheduler's clock at its latest entry, and the time that the run has been going.
        self.now = at
        self.elapsed = 0.0
        self.board = Board()
        self.ledger = Ledger()
        self.docket = Docket(self.ledger, partial(getattr, self, "elapsed"))
        self.merging = Merging()
        self.iteration = Iteration()
        self.past_iterations: list[Iteration] = []
        self.landings: list[Landing] = []
        self.gate_version = 1
        self.next_source: Source | None = None
        self.rebase: Rebase | None = None
        self.last_rebase: Rebase | None = None
        # The results that an order has replaced, each from its base to its head.
        self.replaced: list[Change] = []
        # The heads that a rebase or a rollback has replaced.
        self.former_heads: set[str] = set()
        self.waits: dict[str, Wait] = {}
        # The bytes done and in all of each process's slow download, since a job last finished.
        self.downloads: dict[str, tuple[int, int]] = {}
        # What the bus has lost, in words.
        self.losses: list[str] = []
        self.unproposed: list[str] = []
        self.lessons: list[Lesson] = []
        self.learned: list[Lesson] = []
        self.verdicts: Counter[str] = Counter()
        self.rejections: Counter[str] = Counter()
        self.attempt_times = Histogram.over(JOB_EDGES)
        self.gate_times = Histogram.over(JOB_EDGES)
        self.probe_times = Histogram.over(JOB_EDGES)
        # The scheduler's clock when the run last got further, or was set going again.
        self.progressed = at
        # Judge jobs whose changes the shadow judge has yet to be asked about, oldest first.
        self.unshadowed: OrderedDict[str, None] = OrderedDict()
        # The shadow's jobs that are open, and the elapsed time when any other job last finished.
        self.shadowing: OrderedDict[str, None] = OrderedDict()
        self.last_result = 0.0
        self.retries = 0
        self.streak = Streak()
        # The total cost of the attempts by models that have finished, and their number.
        self.attempt_costs = (Spend(), 0)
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
        return self.charter.mission

    @property
    def base(self) -> str:
        return self.charter.source.base

    @property
    def head(self) -> str:
        return self.landings[-1].head if self.landings else self.base

    @property
    def branch_heads(self) -> list[str]:
        """The states of the result branch that passed the gate. They lag during a rebase."""
        return [one.head for one in (self.rebase.landings if self.rebase else self.landings)]

    @property
    def branch_base(self) -> str:
        return self.rebase.landings[0].head if self.rebase else self.base

    @property
    def branch_head(self) -> str:
        return self.rebase.landings[-1].head if self.rebase else self.head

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

    def card_of(self, posting: Posting) -> Card | None:
        task = task_of(posting.job)
        return None if task is None else self.board.cards[task]

    def subject_of(self, posting: Posting) -> str:
        """The name under which a job's question waits. A task may be named like a job."""
        taken = posting.id in self.board.cards
        return task_of(posting.job) or (f"job {posting.id}" if taken else posting.id)

    def spent_on(self, card: Card) -> Spend:
        return sum((self.ledger.by_job.get(job, Spend()) for job in card.jobs), Spend())

    def withdraw(self, card: Card) -> None:
        """Drop whatever is out for a task: its job, its wait, its part in a gate run."""
        self.waits.pop(card.id, None)
        if isinstance(card.phase, Busy):
            self.docket.take_back(self.docket.all[card.phase.job], "closed")
        elif isinstance(card.phase, Queued):
            self.withdraw_gate()

    def interrupt(self, card: Card) -> None:
        """Withdraw a task, and keep all of it that is finished or paid for."""
        phase, wait = card.phase, self.waits.get(card.id)
        self.withdraw(card)
        if self.format == 1:
            # It kept only a change that was ready to land.
            card.tries_on_rung, card.kept = 0, phase if isinstance(phase, Queued) else None
            return
        match phase:
            case Waiting() | Ready():
                pass
            case Busy(job) if self._is_unpaid_attempt(job):
                card.tries_on_rung -= 1
            case Busy() | Unapproved():
                guarded = wait.paths if isinstance(wait, ChangeApproval) else ()
                card.kept = Interrupted(phase, guarded)
            case Stacked():
                assert card.change
                card.kept = Queued(card.change, self.elapsed)
            case _:
                card.kept = phase

    def _is_unpaid_attempt(self, job: str) -> bool:
        return isinstance(self.docket.all[job].job, WorkJob) and job not in self.ledger.by_job

    def reopen(self, cards: list[Card]) -> None:
        for card in cards:
            self.withdraw(card)
            card.commit = card.delivered_at = None
            card.reopened_in = self.iteration.number
        self.board.reopen(cards, self.interrupt)
        plan = self.waits.get(PLAN)
        proposed = set(plan.tasks if isinstance(plan, PlanApproval) else ())
        self.unproposed = [
            card.id
            for card in self.board.lane(Waiting).values()
            if not card.approved and card.id not in proposed
        ]

    def withdraw_gate(self) -> None:
        """Drop every gate job, and all that has been learned and not yet acted on."""
        merging = self.merging
        self.cancel_gates((*merging.unassigned, *merging.out))
        merging.proofs, merging.stacked, merging.search = [], None, None
        merging.bisection = Bisection()

    def withdraw_search(self) -> None:
        merging = self.merging
        self.cancel_gates([job for job, run in merging.out.items() if run.job.purpose != "prove"])
        merging.search = None

    def cancel_gates(self, jobs: Iterable[str]) -> None:
        for job in jobs:
            self.docket.take_back(self.docket.all[job], "closed")
            self.merging.forget(job)
