"""All tasks of a run, and which of them may start. No move costs more with more tasks."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from common.domain.mission.scope import within
from common.domain.mission.task import Change, Setback, Task
from common.domain.protocol.jobs import Reviewer
from common.domain.state.locks import PathLocks
from common.domain.state.phases import DELIVERED, UNFINISHED, Ended, Phase, Ready, Stacked, Waiting

# What `approve` calls the plan, so no task may have this id.
PLAN = "plan"


@dataclass(slots=True, eq=False)
class TaskRow:
    """One task and what has happened to it."""

    task: Task
    iteration: int
    parent: "TaskRow | None" = None
    phase: Phase = field(default_factory=Waiting)
    attempts: int = 0
    rung: int = 0
    tries_on_rung: int = 0
    retries: int = 0
    seconds: float = 0.0
    # A planner has been asked for narrower tasks.
    narrowed: bool = False
    approved: bool = True
    setbacks: list[Setback] = field(default_factory=list)
    jobs: list[str] = field(default_factory=list)
    handoff: str = ""
    # What the worker's command printed, if its latest attempt changed nothing.
    idle_output: str = ""
    change: Change | None = None
    verified: tuple[str, ...] = ()
    uninstalled: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()
    deleted_tests: tuple[str, ...] = ()
    # The change whose findings were seen to be gone.
    counted: Change | None = None
    # The change that passed the gate before its review.
    passed_gate: Change | None = None
    # The model whose review the latest verdict rests on.
    judged_by: Reviewer | None = None
    commit: str | None = None
    # The head at which the task was delivered, and the iteration in which it was last reopened.
    delivered_at: str | None = None
    reopened_in: int = 0
    # How far it had got when it was set back. It goes on from there when its turn comes.
    kept: Phase | None = None
    # The run's base and head before a rebase, until the task is delivered on the new base.
    former: Change | None = None
    # The tasks that did this feature again, after its check had stopped passing.
    reopened_as: list["TaskRow"] = field(default_factory=list)
    # Paths in which its change has conflicted. It holds them too, and so takes its turn.
    collided: tuple[str, ...] = ()
    parts: list["TaskRow"] = field(default_factory=list)
    # What has yet to be delivered, of the tasks that this one comes after and of its parts.
    unmet: set[str] = field(default_factory=set)
    unmet_parts: set[str] = field(default_factory=set)

    @property
    def id(self) -> str:
        return self.task.id

    @property
    def label(self) -> str:
        return self.phase.label

    @property
    def was_dropped(self) -> bool:
        return isinstance(self.phase, Ended) and self.phase.cause == "dropped"

    @property
    def held_paths(self) -> tuple[str, ...]:
        return (*self.task.paths, *self.collided) if self.collided else self.task.paths

    def lineage(self) -> list["TaskRow"]:
        """This task, and the tasks that it was split from."""
        return [self, *(self.parent.lineage() if self.parent else ())]

    def leaves(self) -> Iterator["TaskRow"]:
        """This task or, if it was split, the tasks that stand for it."""
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()

    @property
    def early(self) -> bool:
        """Something that it comes after is not delivered. A part comes after what its whole did."""
        return bool(self.unmet) or (self.parent is not None and self.parent.early)


class TaskTable:
    def __init__(self) -> None:
        self.rows: dict[str, TaskRow] = {}
        self.counts: Counter[str] = Counter()
        # Ordered dicts find their first item at once, however many were removed before it.
        self._lanes: defaultdict[type, OrderedDict[str, TaskRow]] = defaultdict(OrderedDict)
        # Areas and the skeleton make other tasks. These are the ones that are ready, or begun.
        self.makers_ready: OrderedDict[str, TaskRow] = OrderedDict()
        self.makers_begun: set[str] = set()
        self._dependents: defaultdict[str, list[TaskRow]] = defaultdict(list)
        self._locks = PathLocks()

    def lane(self, phase: type) -> OrderedDict[str, TaskRow]:
        """The tasks in one phase, oldest first."""
        return self._lanes[phase]

    def first(self, phase: type) -> TaskRow | None:
        return next(iter(self._lanes[phase].values()), None)

    def open(self) -> int:
        return len(self.rows) - len(self._lanes[Ended])

    def dependents_of(self, rows: Iterable[TaskRow]) -> list[TaskRow]:
        """All that comes after these tasks, however indirectly."""
        found, todo = dict[TaskRow, None](), list(rows)
        while todo:
            after = (
                d for whole in todo.pop().lineage() for d in self._dependents.get(whole.id, ())
            )
            new = [leaf for dependent in after for leaf in dependent.leaves() if leaf not in found]
            found |= dict.fromkeys(new)
            todo += new
        return list(found)

    def holds_up_others(self, row: TaskRow) -> bool:
        followed = any(self._dependents.get(other.id) for other in row.lineage())
        return followed or self._locks.wanted(row.held_paths)

    def move(self, row: TaskRow, phase: Phase) -> None:
        del self._lanes[type(row.phase)][row.id]
        self.counts[row.label] -= 1
        self.makers_ready.pop(row.id, None)
        self.makers_begun.discard(row.id)
        self._place(row, phase)

    def add(
        self,
        tasks: Sequence[Task],
        iteration: int,
        parent: TaskRow | None = None,
        *,
        approved: bool = True,
    ) -> list[TaskRow]:
        """Put a validated plan on the task table. With a parent, the plan replaces that task."""
        rows = []
        for task in self._with_unused_ids(tasks, parent):
            row = TaskRow(task, iteration, parent, unmet=set(task.after))
            row.approved = approved or task.kind == "area"
            self.rows[row.id] = row
            self._place(row, Waiting())
            for before in task.after:
                self._dependents[before].append(row)
            rows.append(row)
        freed: tuple[str, ...] = ()
        if parent:
            parent.parts, parent.unmet_parts = rows, {row.id for row in rows}
            self.move(parent, Ended("split", f"replaced by {len(rows)} narrower tasks"))
            freed = self._locks.release(parent.id)
        for row in rows:
            if row.task.done:
                self.end(row, Ended("skipped", "its list marks it as passing"))
        for row in rows:
            self.offer(row)
        self._hand_on(freed)
        return rows

    def offer(self, row: TaskRow) -> None:
        """Make a waiting task ready, if nothing holds it back any more."""
        free = isinstance(row.phase, Waiting) and row.approved and not row.early
        if free and self._locks.acquire(row.id, row.held_paths):
            self.move(row, row.kept or Ready())
            row.kept = None

    def redo(self, row: TaskRow, collided: tuple[str, ...]) -> None:
        """Do a task again after a conflict, but not beside another that collided there."""
        if not (new := tuple(path for path in collided if not within(path, row.held_paths))):
            self.move(row, Ready())
            return
        row.collided += new
        freed = self._locks.release(row.id)
        self.move(row, Waiting())
        self.offer(row)
        self._hand_on(freed)

    def stack(self, row: TaskRow) -> None:
        self.move(row, Stacked())
        freed = self._locks.release(row.id)
        self._pass_on(row, delivered=True)
        self._hand_on(freed)

    def end(self, row: TaskRow, ended: Ended) -> None:
        self.move(row, ended)
        freed = self._locks.release(row.id)
        self._pass_on(row, delivered=ended.outcome in DELIVERED)
        self._hand_on(freed)

    def cancel(self, rows: Iterable[TaskRow], reason: str) -> None:
        """End several tasks at once, so that none of them counts as blocked by another."""
        rows = list(rows)
        for row in rows:
            self.move(row, Ended("cancelled", reason))
        for row in rows:
            self.end(row, Ended("cancelled", reason))

    def reopen(self, rows: Sequence[TaskRow], interrupt: Callable[[TaskRow], None]) -> None:
        """Make these tasks wait again, first in line, and work out afresh what each waits for.

        A task in flight that comes after one of them is interrupted, and waits too.
        """
        blocked = [row for row in self.rows.values() if row.label == "blocked"]
        for row in (*rows, *blocked, *self._lanes[Ready].values()):
            self._set_back(row)
        self._locks.forget_lines()
        delivered: set[str] = set()
        # Parts come after their parent on the task table, so this order meets them first.
        for row in reversed(self.rows.values()):
            row.unmet_parts = {part.id for part in row.parts} - delivered
            done = row.label in DELIVERED or isinstance(row.phase, Stacked)
            if done or (row.label == "split" and not row.unmet_parts):
                delivered.add(row.id)
        for row in self.rows.values():
            row.unmet = set(row.task.after) - delivered
            if row.early and not isinstance(row.phase, Waiting | Ended):
                interrupt(row)
                self._set_back(row)
        for row in [row for row in self.rows.values() if row.label in UNFINISHED]:
            self._pass_on(row, delivered=False)
        for row in dict.fromkeys((*rows, *self.rows.values())):
            self.offer(row)

    def _set_back(self, row: TaskRow) -> None:
        self._locks.release(row.id)
        self.move(row, Waiting())

    def _place(self, row: TaskRow, phase: Phase) -> None:
        row.phase = phase
        self._lanes[type(phase)][row.id] = row
        self.counts[row.label] += 1
        if row.task.kind in ("area", "skeleton"):
            if isinstance(phase, Ready):
                self.makers_ready[row.id] = row
            elif not isinstance(phase, Waiting | Ended):
                self.makers_begun.add(row.id)

    def _hand_on(self, paths: tuple[str, ...]) -> None:
        for waiter in self._locks.next_in_line(paths):
            self.offer(self.rows[waiter])

    def _pass_on(self, origin: TaskRow, *, delivered: bool) -> None:
        """Tell what depends on a task how it ended. A loop, as chains can be thousands long."""
        todo = deque([origin])
        while todo:
            row = todo.popleft()
            for dependent in self._dependents.get(row.id, ()):
                if delivered and row.id in dependent.unmet:
                    dependent.unmet.remove(row.id)
                    for leaf in () if dependent.unmet else dependent.leaves():
                        self.offer(leaf)
                elif not delivered:
                    blocked = Ended("blocked", f"it comes after {row.id}, which did not land")
                    for leaf in dependent.leaves():
                        if isinstance(leaf.phase, Waiting):
                            self.move(leaf, blocked)
                            todo.append(leaf)
            if parent := row.parent:
                if delivered:
                    parent.unmet_parts.discard(row.id)
                if not delivered or not parent.unmet_parts:
                    todo.append(parent)

    def _with_unused_ids(self, tasks: Sequence[Task], parent: TaskRow | None) -> list[Task]:
        """Plans are made apart from each other, so their ids can collide."""
        names: dict[str, str] = {}
        taken = {PLAN}
        for task in tasks:
            stem = name = f"{parent.id}.{task.id}" if parent else task.id
            copy = 1
            while name in self.rows or name in taken:
                copy += 1
                name = f"{stem}-{copy}"
            names[task.id] = name
            taken.add(name)
        return [
            replace(task, id=names[task.id], after=tuple(names[a] for a in task.after))
            for task in tasks
        ]
