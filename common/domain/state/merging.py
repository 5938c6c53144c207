"""What the merge queue knows beyond the tasks that wait in it."""

from collections import Counter
from dataclasses import dataclass, field

from common.domain.mission.mission import Mission
from common.domain.mission.task import Rejection
from common.domain.protocol.jobs import GateCapacity, Gated
from common.domain.state.search import GateRun, Search
from common.domain.state.task_table import PLAN

# Stands for all the changes of a draft where a task's id is expected. No task can have it.
WHOLE = PLAN


@dataclass(slots=True)
class Draft:
    """With `planner.together`: the changes so far, stacked on the head and not yet gated."""

    # Each commit that the draft has had. New work starts from the last.
    heads: list[str] = field(default_factory=list)
    tasks: dict[str, None] = field(default_factory=dict)
    # Those of them that added nothing to it. They are done only if it lands.
    redundant: set[str] = field(default_factory=set)
    # The task that repairs the whole, and why the gate last refused the whole.
    repair: str | None = None
    refusal: Rejection | None = None


@dataclass(slots=True)
class Bisection:
    """All that a log of format 1 needs beside the rest. See `common.domain.fold.format_1`."""

    suspects: tuple[str, ...] = ()
    failure: Gated | None = None
    first_failure: Gated | None = None


@dataclass(slots=True)
class Merging:
    # Gate jobs that no judge has claimed, and so have no content yet. Then those that have.
    unassigned: dict[str, None] = field(default_factory=dict)
    out: dict[str, GateRun] = field(default_factory=dict)
    # Goes up with everything that happens to them.
    clock: int = 0
    # Ended runs of the gate on a base or an edited gate's head, and one that stacked for a draft.
    proofs: list[GateRun] = field(default_factory=list)
    stacked: GateRun | None = None
    search: Search | None = None
    draft: Draft = field(default_factory=Draft)
    bisection: Bisection = field(default_factory=Bisection)
    # Failed batches in a row that were given up for a larger one.
    refills: int = 0
    # Tasks that passed the gate and have had no verdict since. Some may have been set back.
    in_review: set[str] = field(default_factory=set)
    # Unreviewed changes may need those, or conflict with them, and so wait until they have landed.
    awaits_reviews: bool = False
    # The latest search landed something, so its culprits say nothing about the mission as a whole.
    fruitful: bool = False

    # Tests that failed on a tree and then passed on it, and those that failed on the base.
    flaky: dict[str, None] = field(default_factory=dict)
    known_failures: tuple[str, ...] = ()
    # How often each symptom was a flake, beside how often the whole gate passed.
    flakes: Counter[str] = field(default_factory=Counter)
    passes: int = 0

    # What the latest whole run took of its host, and whether any ran with no sandbox.
    cost: GateCapacity = field(default_factory=GateCapacity)
    unconfined: bool = False
    # Two runs have passed side by side. A tree has failed beside another run, and passed alone.
    coexists: bool = False
    clashes: bool = False

    landed: int = 0
    culprits: int = 0
    durations: list[float] = field(default_factory=list)
    probes: int = 0
    redos: int = 0

    @property
    def gate_length(self) -> float:
        """In seconds. A run that fails may stop early, so this is the longest of the latest."""
        return max(self.durations[-5:], default=0.0)

    def forget(self, job: str) -> None:
        self.unassigned.pop(job, None)
        self.clock += self.out.pop(job, None) is not None

    def copies_meet(self, mission: Mission) -> bool:
        """Whether two runs of the gate could share a port, a database or a folder."""
        return self.unconfined or not mission.sandbox.closed

    def contended(self, run: GateRun, mission: Mission) -> bool:
        """Whether a failure may be the doing of the runs beside it."""
        exposed = self.copies_meet(mission) and (bool(run.job.tests) or not self.coexists)
        return run.overlapped and (run.outcome.crowded or self.clashes or exposed)

    def room(self, mission: Mission) -> GateCapacity:
        if mission.judge.parallel or self.copies_meet(mission):
            return GateCapacity(mission.judge.parallel or 1)
        return self.cost


def symptoms(failure: Gated) -> tuple[str, ...]:
    """What failed, by which one failure is told from another."""
    named = tuple(clue.test.id for clue in failure.clues) or failure.failing
    return named or (f"unnamed ({failure.reason})",)
