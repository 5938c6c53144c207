"""The run spec: all that a process on another host needs to know about a run."""

import hashlib
from collections.abc import Collection
from typing import Literal

import msgspec

from common.base.record import Record
from common.domain.mission.mission import Mission, Rung
from common.domain.mission.schedule import ScheduleSpec
from common.domain.mission.scope import outside_scope, protected_among
from common.domain.mission.task import Rejection, Task

# On the bus, a field that holds a run spec has this name.
STORED_NAMES = {"run_spec": "charter"}
NOBODY = "nightcrew <nightcrew@localhost>"


class Tag(Record, frozen=True):
    name: str
    commit: str
    # The tag object of an annotated tag. It is not in the base's pack, which other runs share.
    annotation: bytes = b""


class Source(Record, frozen=True):
    """The commit that a run builds on, and the repository that it came from."""

    base: str
    # Where the history that travels with the base is cut off.
    shallow: tuple[str, ...] = ()
    checkout: str | None = None
    carry: tuple[str, ...] = ()
    author: str = NOBODY
    # Empty if it is the author.
    committer: str = ""
    tags: tuple[Tag, ...] = ()
    # How many digits git shows of a commit's id in that repository.
    abbrev: int = 7


class Document(Record, frozen=True):
    """A file that every prompt includes."""

    kind: Literal["instructions", "guide", "example"]
    name: str
    text: str


class Scaffold(Record, frozen=True):
    """What the initializer settled. It lives in the log, where no worker can reach it."""

    smoke: str
    features: tuple[Task, ...]
    setup: str | None = None
    protect: tuple[str, ...] = ()


class Lesson(Record, frozen=True):
    """Advice from a task that failed and then passed."""

    id: str
    text: str
    run: str
    task: str
    paths: tuple[str, ...] = ()


class RunSpec(Record, frozen=True):
    mission: Mission
    source: Source
    documents: tuple[Document, ...] = ()
    # The contents of `planner.file`, and the patterns that keep workers away from it.
    listed: tuple[Task, ...] = ()
    sealed: tuple[str, ...] = ()
    scaffold: Scaffold | None = None
    # The body of the webhook that started the run. It comes from outside, and is only ever data.
    event: str | None = None
    # The schedule's budgets for the day and the month, for orders that have no mission file.
    pool: ScheduleSpec | None = None
    # A digest of the mission as it was first submitted, by which a colleague's `submit` knows it.
    submitted_as: str = ""
    # In a campaign: this run's repository as the mission lists it, without any login.
    repository: str = ""

    @property
    def name(self) -> str:
        """As commands take it."""
        return f"{self.mission.name}:{self.repository}" if self.repository else self.mission.name

    @property
    def protect(self) -> tuple[str, ...]:
        return (*self.protected_by_model, *self.protected_by_user)

    @property
    def protected_by_model(self) -> tuple[str, ...]:
        return self.scaffold.protect if self.scaffold else ()

    @property
    def protected_by_user(self) -> tuple[str, ...]:
        return (*self.mission.repo.protect, *self.sealed)

    @property
    def setup(self) -> str | None:
        return self.mission.repo.setup or (self.scaffold.setup if self.scaffold else None)

    @property
    def smoke(self) -> str | None:
        return self.mission.repo.smoke or (self.scaffold.smoke if self.scaffold else None)

    @property
    def gate(self) -> str:
        """The gate's identity: a digest of all that decides whether a tree passes."""
        judge = self.mission.judge
        rules = judge.gate, judge.junit, judge.known_failures, judge.relax
        around = self.setup, self.smoke, self.mission.sandbox, sorted(self.source.carry)
        return hashlib.sha256(msgspec.json.encode((rules, around))).hexdigest()[:12]

    def check(self, task: Task) -> str | None:
        if task.kind == "skeleton":
            return self.smoke
        repaired = task.check_repair.command if task.check_repair else None
        return repaired or task.check or self.mission.planner.check

    def proof(self, task: Task) -> str | None:
        """A feature's own check, which must fail before the change as well as pass after it.

        A user's plain task is exempt, since the check of a refactoring passes on both sides.
        """
        feature = task.kind == "feature" and (task.steps or self.mission.planner.model)
        return self.check(task) if task.check and (feature or task.check_repair) else None

    def ladder(self, task: Task) -> tuple[Rung, ...]:
        own = (Rung(command=task.command),) if task.command else ()
        return (*own, *self.mission.worker)

    def rung(self, task: Task, index: int) -> Rung:
        """An edit may have shortened the ladder under a task that had climbed."""
        ladder = self.ladder(task)
        return ladder[min(index, len(ladder) - 1)]

    def trespass(self, changed: Collection[str], task: Task) -> Rejection | None:
        """The reason to refuse a change that touches `changed`, if there is one."""
        # The skeleton is what brings the model's protected files into being.
        by_model = () if task.kind == "skeleton" else self.protected_by_model
        unrepaired = (path for path in changed if path not in task.repaired_files)
        # The two lists are matched apart, or a model's "!" pattern could undo the user's.
        return (
            protected_among(changed, self.protected_by_user)
            or protected_among(unrepaired, by_model)
            or outside_scope(changed, task, self.mission.repo.allow)
        )
