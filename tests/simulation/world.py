"""One simulated run: the real core, and models of all that surrounds it."""

from collections import defaultdict
from collections.abc import Callable
from itertools import count
from random import Random
from typing import Any, Literal

from common.domain.mission.mission import Ceilings
from common.domain.protocol import events as e
from common.domain.protocol.jobs import GateJob
from common.domain.protocol.requests import SchedulerRequest
from common.domain.state.ledger import AMOUNTS, Spend
from common.domain.state.state import State
from tests.simulation.bus import Log, Message, Queues
from tests.simulation.gate import Gate
from tests.simulation.holder import Holder
from tests.simulation.kernel import Kernel, require
from tests.simulation.likeness import likeness
from tests.simulation.person import Person
from tests.simulation.referee import Referee
from tests.simulation.repository import Repository
from tests.simulation.scenario import Scenario
from tests.simulation.scheduler import Scheduler

# Longer than any wait that a scenario has, with the clock set back as often as it can be.
LONGEST_SILENCE = 4000.0
MAX_ENTRIES, MAX_RESUMES = 30_000, 150


class World:
    def __init__(self, seed: int) -> None:
        self.seed, self.random = seed, Random(seed)
        self.kernel, self.scenario = Kernel(), Scenario(self.random)
        self.repository = Repository(*["old"] * self.scenario.old_failure)
        self.gate = Gate(self.repository, self.scenario.style, seed)
        self.gate.flakiness = 0.3 * (self.scenario.trouble == "flakes")
        self.gate.is_down = self._service_was_down
        down = self.random.random() * 60
        self._outage = down, down + self.random.choice((3, 15, 100))
        self.referee, self.person = Referee(self), Person(self)
        self.log = Log(self.referee.read, encoded=seed % 8 == 0)
        self.queues = Queues(self.kernel, self.random, self._deliver)
        self.schedulers: list[Scheduler] = []
        self.holders: dict[str, Holder] = {}
        # The transcripts: each job's newest holder, and the replies that it has stored.
        self.epochs: dict[str, int] = {}
        self.replies: dict[str, list[e.CallSettled]] = {}
        # What has happened that may rightly stop the run or cost a good task.
        self.excuses: set[str] = set()
        self.provider_failures, self.progressed = 0, 0.0
        self._bills: defaultdict[str | None, Spend] = defaultdict(Spend)
        self._total, self._down_until = Spend(), 0.0
        self._killer = f"j{self.random.randint(1, 400)}"
        self._names = count(1)
        self._awake, self._over = False, False

    def run(self) -> State:
        """Raises `Violation` at the first step that breaks an invariant."""
        kernel = self.kernel
        self.person.start()
        self._watch()
        while not self._over:
            kernel.step()
        return self.referee.state

    def latency(self) -> float:
        return self.random.random() * 0.05

    def send(self, receive: Callable[..., None], *message: Any) -> None:
        """A message that is not stored: it may be lost, late, or come twice."""
        if not self.scenario.fault(0.5):
            self.kernel.later(self.latency(), receive, *message)
            return
        for _ in range(self.random.randrange(3)):
            self.kernel.later(self.random.random() * 20, receive, *message)

    def ask(self, ask: SchedulerRequest, asker: Holder) -> None:
        for scheduler in self.schedulers:
            scheduler.hear(ask, asker)

    def recall(self, job: str, ticket: int) -> None:
        for holder in list(self.holders.values()):
            if holder.job.id == job and holder.message.ticket.number == ticket:
                holder.end(acknowledge=True)

    def report(self, *events: e.Event) -> int:
        for scheduler in self.schedulers:
            scheduler.process.stir(self.latency())
        return self.log.append(e.LogEntry(e.FORMAT, self.kernel.clock, events))

    def steer(self, *events: e.Event) -> None:
        self.report(*events)
        self._awake = True
        self.tend()

    def tend(self) -> None:
        if self._awake and all(scheduler.frozen for scheduler in self.schedulers):
            self.schedulers.append(Scheduler(self))

    def rest(self, state: State) -> None:
        ours, theirs = likeness(state), likeness(self.referee.state)
        require(ours == theirs, "replay", [name for name in ours if ours[name] != theirs[name]])
        for key in AMOUNTS:
            counted = getattr(state.ledger.spent, key) + 1e-9
            require(counted >= getattr(self._total, key), "bill", f"{key} is undercounted")
        self._awake = False
        self.kernel.later(0.0, self._attend, state)

    def kill_everything(self) -> None:
        for scheduler in self.schedulers:
            scheduler.process.alive = False
        self.schedulers.clear()
        for holder in list(self.holders.values()):
            holder.end()

    def kills(self, job: str) -> bool:
        """Whether this is the job that takes down every process that touches it."""
        if job == self._killer:
            self.excuses |= {"crash", "environment", "plan"}
        return job == self._killer

    def _service_was_down(self, job: GateJob) -> bool:
        down, up = self._outage
        hit = down <= self.kernel.now and self.referee.assigned[job.id] <= up
        if hit := hit and self.scenario.trouble == "outage":
            self.excuses.add("environment")
        return hit

    def provider_ending(self) -> Literal["answered", "lost", "rate_limit", "outage"]:
        if self.scenario.fault(0.3):
            self._down_until = self.kernel.now + self.random.random() * 60
        if self.kernel.now >= self._down_until and not self.scenario.fault(2):
            return "answered"
        self.provider_failures += 1
        if self.kernel.now < self._down_until:
            return "outage"
        return "lost" if self.scenario.chance(0.5) else "rate_limit"

    def bill(self, task: str | None, spend: Spend) -> None:
        """The provider's own count, which knows nothing of reservations."""
        budget = self.person.run_spec.mission.budget
        self._total += spend
        _within(budget, self._total)
        if task:
            self._bills[task] += spend
            _within(budget.task, self._bills[task])

    def _attend(self, state: State) -> None:
        if not self._awake:
            self._over = not self.person.attend(state)

    def _deliver(self, message: Message) -> None:
        name = f"h{next(self._names)}"
        self.holders[name] = Holder(self, message, name)

    def _watch(self) -> None:
        require(self.kernel.now - self.progressed < LONGEST_SILENCE, "ends", "the run hangs")
        circles = len(self.log.entries) > MAX_ENTRIES or self.referee.heard["Resumed"] > MAX_RESUMES
        require(not circles, "ends", "the run goes round in circles")
        self.kernel.later(100.0, self._watch)


def _within(ceilings: Ceilings, bill: Spend) -> None:
    for key in AMOUNTS:
        limit = getattr(ceilings, key)
        require(limit is None or getattr(bill, key) <= limit + 1e-9, "bill", key)
