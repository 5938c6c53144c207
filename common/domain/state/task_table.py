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
class Card:
    """One task and what has happened to it."""

    task: Task
    iteration: int
    parent: "Card | None" = None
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
    reopened_as: list["Card"] = field(default_factory=list)
    # Paths in which its change has conflicted. It holds them too, and so takes its turn.
    collided: tuple[str, ...] = ()
    parts: list["Card"] = field(default_factory=list)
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
    def held_paths(self) -> tuple[str, ...]:
        return (*self.task.paths, *self.collided) if self.collided else self.task.paths

    def lineage(self) -> list["Card"]:
        """This task, and the tasks that it was split from."""
        return [self, *(self.parent.lineage() if self.parent else ())]

    def leaves(self) -> Iterator["Card"]:
        """This task or, if it was split, the tasks that stand for it."""
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()

    @property
    def early(self) -> bool:
        """Something that it comes after is not delivered. A part comes after what its whole did."""
        return bool(self.unmet) or (self.parent is not None and self.parent.early)


class Board:
    def __init__(self) -> None:
        self.cards: dict[str, Card] = {}
        self.counts: Counter[str] = Counter()
        # Ordered dicts find their first item at once, however many were removed before it.
        self._lanes: defaultdict[type, OrderedDict[str, Card]] = defaultdict(OrderedDict)
        # Areas and the skeleton make other tasks. These are the ones that are ready, or begun.
        self.makers_ready: OrderedDict[str, Card] = OrderedDict()
        self.makers_begun: set[str] = set()
        self._dependents: defaultdict[str, list[Card]] = defaultdict(list)
        self._locks = PathLocks()

    def lane(self, phase: type) -> OrderedDict[str, Card]:
        """The tasks in one phase, oldest first."""
        return self._lanes[phase]

    def first(self, phase: type) -> Card | None:
        return next(iter(self._lanes[phase].values()), None)

    def open(self) -> int:
        return len(self.cards) - len(self._lanes[Ended])

    def holds_up_others(self, card: Card) -> bool:
        followed = any(self._dependents.get(other.id) for other in card.lineage())
        return followed or self._locks.wanted(card.held_paths)

    def move(self, card: Card, phase: Phase) -> None:
        del self._lanes[type(card.phase)][card.id]
        self.counts[card.label] -= 1
        self.makers_ready.pop(card.id, None)
        self.makers_begun.discard(card.id)
        self._place(card, phase)

    def add(
        self,
        tasks: Sequence[Task],
        iteration: int,
        parent: Card | None = None,
        *,
        approved: bool = True,
    ) -> list[Card]:
        """Put a validated plan on the board. With a parent, the plan replaces that task."""
        cards = []
        for task in self._with_unused_ids(tasks, parent):
            card = Card(task, iteration, parent, unmet=set(task.after))
            card.approved = approved or task.kind == "area"
            self.cards[card.id] = card
            self._place(card, Waiting())
            for before in task.after:
                self._dependents[before].append(card)
            cards.append(card)
        freed: tuple[str, ...] = ()
        if parent:
            parent.parts, parent.unmet_parts = cards, {card.id for card in cards}
            self.move(parent, Ended("split", f"replaced by {len(cards)} narrower tasks"))
            freed = self._locks.release(parent.id)
        for card in cards:
            if card.task.done:
                self.end(card, Ended("skipped", "its list marks it as passing"))
        for card in cards:
            self.offer(card)
        self._hand_on(freed)
        return cards

    def offer(self, card: Card) -> None:
        """Make a waiting task ready, if nothing holds it back any more."""
        free = isinstance(card.phase, Waiting) and card.approved and not card.early
        if free and self._locks.acquire(card.id, card.held_paths):
            self.move(card, card.kept or Ready())
            card.kept = None

    def redo(self, card: Card, collided: tuple[str, ...]) -> None:
        """Do a task again after a conflict, but not beside another that collided there."""
        if not (new := tuple(path for path in collided if not within(path, card.held_paths))):
            self.move(card, Ready())
            return
        card.collided += new
        freed = self._locks.release(card.id)
        self.move(card, Waiting())
        self.offer(card)
        self._hand_on(freed)

    def stack(self, card: Card) -> None:
        self.move(card, Stacked())
        freed = self._locks.release(card.id)
        self._pass_on(card, delivered=True)
        self._hand_on(freed)

    def end(self, card: Card, ended: Ended) -> None:
        self.move(card, ended)
        freed = self._locks.release(card.id)
        self._pass_on(card, delivered=ended.outcome in DELIVERED)
        self._hand_on(freed)

    def cancel(self, cards: Iterable[Card], reason: str) -> None:
        """End several tasks at once, so that none of them counts as blocked by another."""
        cards = list(cards)
        for card in cards:
            self.move(card, Ended("cancelled", reason))
        for card in cards:
            self.end(card, Ended("cancelled", reason))

    def reopen(self, cards: Sequence[Card], interrupt: Callable[[Card], None]) -> None:
        """Make these tasks wait again, first in line, and work out afresh what each waits for.

        A task in flight that comes after one of them is interrupted, and waits too.
        """
        blocked = [card for card in self.cards.values() if card.label == "blocked"]
        for card in (*cards, *blocked, *self._lanes[Ready].values()):
            self._set_back(card)
        self._locks.forget_lines()
        delivered: set[str] = set()
        # Parts come after their parent on the board, so this order meets them first.
        for card in reversed(self.cards.values()):
            card.unmet_parts = {part.id for part in card.parts} - delivered
            done = card.label in DELIVERED or isinstance(card.phase, Stacked)
            if done or (card.label == "split" and not card.unmet_parts):
                delivered.add(card.id)
        for card in self.cards.values():
            card.unmet = set(card.task.after) - delivered
            if card.early and not isinstance(card.phase, Waiting | Ended):
                interrupt(card)
                self._set_back(card)
        for card in [card for card in self.cards.values() if card.label in UNFINISHED]:
            self._pass_on(card, delivered=False)
        for card in dict.fromkeys((*cards, *self.cards.values())):
            self.offer(card)

    def _set_back(self, card: Card) -> None:
        self._locks.release(card.id)
        self.move(card, Waiting())

    def _place(self, card: Card, phase: Phase) -> None:
        card.phase = phase
        self._lanes[type(phase)][card.id] = card
        self.counts[card.label] += 1
        if card.task.kind in ("area", "skeleton"):
            if isinstance(phase, Ready):
                self.makers_ready[card.id] = card
            elif not isinstance(phase, Waiting | Ended):
                self.makers_begun.add(card.id)

    def _hand_on(self, paths: tuple[str, ...]) -> None:
        for waiter in self._locks.next_in_line(paths):
            self.offer(self.cards[waiter])

    def _pass_on(self, origin: Card, *, delivered: bool) -> None:
        """Tell what depends on a task how it ended. A loop, as chains can be thousands long."""
        todo = deque([origin])
        while todo:
            card = todo.popleft()
            for dependent in self._dependents.get(card.id, ()):
                if delivered and card.id in dependent.unmet:
                    dependent.unmet.remove(card.id)
                    for leaf in () if dependent.unmet else dependent.leaves():
                        self.offer(leaf)
                elif not delivered:
                    blocked = Ended("blocked", f"it comes after {card.id}, which did not land")
                    for leaf in dependent.leaves():
                        if isinstance(leaf.phase, Waiting):
                            self.move(leaf, blocked)
                            todo.append(leaf)
            if parent := card.parent:
                if delivered:
                    parent.unmet_parts.discard(card.id)
                if not delivered or not parent.unmet_parts:
                    todo.append(parent)

    def _with_unused_ids(self, tasks: Sequence[Task], parent: Card | None) -> list[Task]:
        """Plans are made apart from each other, so their ids can collide."""
        names: dict[str, str] = {}
        taken = {PLAN}
        for task in tasks:
            stem = name = f"{parent.id}.{task.id}" if parent else task.id
            copy = 1
            while name in self.cards or name in taken:
                copy += 1
                name = f"{stem}-{copy}"
            names[task.id] = name
            taken.add(name)
        return [
            replace(task, id=names[task.id], after=tuple(names[a] for a in task.after))
            for task in tasks
        ]
