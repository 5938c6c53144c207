"""One delivery in the hands of `JobRunner`, with the agent loop's calls and questions."""

from typing import TYPE_CHECKING

from common.domain.mission.mission import Role
from common.domain.protocol import events as e
from common.domain.protocol.conversation import Usage
from common.domain.protocol.jobs import JudgeJob, WorkJob, task_of
from common.domain.protocol.requests import (
    Briefing,
    Claim,
    LetGo,
    Reserve,
    SchedulerReply,
    SchedulerRequest,
    UseTool,
)
from common.domain.state.ledger import Spend
from tests.simulation.bus import LEASE_SECONDS, Message
from tests.simulation.kernel import Process, Steps
from tests.simulation.roles import handle

if TYPE_CHECKING:
    from tests.simulation.world import World

WORST_TOKENS, USD_PER_TOKEN = 1000, 0.0001


class Gone(Exception):
    """The holder died, or let go of its job."""


class Holder:
    briefing: Briefing

    def __init__(self, world: "World", message: Message, name: str) -> None:
        self.world, self.message, self.name = world, message, name
        self.job = message.ticket.job
        self._leased, self._reported, self._keys = True, 0, 0
        self._asking: SchedulerRequest | None = None
        self._answer: SchedulerReply | None = None
        self._process = Process(world.kernel, self._live())

    def hear(self, ask: SchedulerRequest, answer: SchedulerReply) -> None:
        if ask == self._asking:
            self._answer = answer
            self._process.stir()

    def end(self, *, acknowledge: bool = False) -> None:
        self._process.alive = False
        self.message.acknowledged |= acknowledge
        self.world.holders.pop(self.name, None)
        self._stop_heartbeats()

    def work(self, seconds: float) -> Steps[None]:
        yield seconds * self.world.random.random()
        yield from self._hazard()

    def hand_back(self) -> Steps[None]:
        self._report(e.JobReturned(self.job.id, self.briefing.epoch))
        self._stop_heartbeats(0.0)
        yield 0.0
        raise Gone

    def think(self, role: Role, model: str, steps: int, *, asks: bool = False) -> Steps[None]:
        """An agent's conversation, continued from what earlier holders stored."""
        world, replies = self.world, self.world.replies.setdefault(self.job.id, [])
        if replies:
            self._report(replies[-1])
        while len(replies) < steps:
            if replies:
                yield from self._ask(UseTool(self.briefing.epoch, self.job.id, *self._key()))
                world.bill(task_of(self.job), Spend(tool_calls=1))
                if asks and "which" not in self.briefing.answers:
                    self._report(e.QuestionAsked(self.job.id, "which", "Which?", "either"))
                    raise Gone
            yield from self._call(role, model, replies)

    def _call(self, role: Role, model: str, replies: list[e.CallSettled]) -> Steps[None]:
        world, (key, after) = self.world, self._key()
        call = e.Call(key, self.job.id, role, model, WORST_TOKENS, WORST_TOKENS * USD_PER_TOKEN)
        yield from self._ask(Reserve(self.briefing.epoch, call, after))
        yield from self._hazard()
        ending, tokens = world.provider_ending(), world.random.choice((100, 600, WORST_TOKENS))
        if ending in ("answered", "lost"):
            world.bill(task_of(self.job), Spend(tokens * USD_PER_TOKEN, tokens, model_calls=1))
        yield from self.work(3)
        if ending != "answered":
            self._report(e.CallSettled(key, ending, reason=ending))
            yield 2.0
            return
        settled = e.CallSettled(key, ending, Usage(tokens), tokens * USD_PER_TOKEN)
        overtaken = world.epochs[self.job.id] > self.briefing.epoch
        if not overtaken:
            replies.append(settled)
            yield from self._hazard()
        self._report(settled)
        if overtaken:
            raise Gone

    def _live(self) -> Steps[None]:
        try:
            yield from self._hold()
        except Gone:
            self.end()
        else:
            self.end(acknowledge=True)

    def _hold(self) -> Steps[None]:
        world, job, message = self.world, self.job, self.message
        claim = Claim(
            self.name, job.id, message.ticket.number, self.name, message.sequence, 0, 0, e.FORMAT
        )
        answer = yield from self._exchange(claim)
        if not isinstance(answer, Briefing):
            if isinstance(answer, LetGo) and answer.obsolete:
                return
            raise Gone
        self.briefing = answer
        if world.epochs.get(job.id, 0) > answer.epoch:
            raise Gone
        world.epochs[job.id] = answer.epoch
        if world.kills(job.id):
            self._die()
        if world.scenario.fault(0.1):
            self._report(e.Downloading(self.name, 1, 2))
        if isinstance(job, WorkJob | JudgeJob) and world.scenario.fault(0.1):
            self._report(e.BundlesLost(job.id, (job.task.id,)))
            return
        result = yield from handle(self)
        if world.scenario.fault(0.5) or (not self._leased and world.scenario.chance(0.3)):
            world.excuses.add("environment")
            self._report(e.JobReturned(job.id, answer.epoch, "the disk is full"))
        else:
            self._report(e.JobFinished(job.id, result, self.name))
        yield from self._hazard()

    def _key(self) -> tuple[str, int]:
        self._keys += 1
        return f"{self.job.id}.{self.briefing.epoch}.{self._keys}", self._reported

    def _ask(self, ask: Reserve | UseTool) -> Steps[None]:
        if isinstance((yield from self._exchange(ask)), LetGo):
            raise Gone

    def _exchange(self, ask: SchedulerRequest) -> Steps[SchedulerReply]:
        self._asking, self._answer, patience = ask, None, 3.0
        while self._answer is None:
            self.world.send(self.world.ask, ask, self)
            self._process.listening = True
            yield patience
            patience = min(patience * 1.5, 20.0)
        self._asking = None
        return self._answer

    def _report(self, event: e.Event) -> None:
        world = self.world
        self._reported = world.report(event)
        if world.scenario.fault():
            world.kernel.later(world.random.random() * 20, world.report, event)

    def _hazard(self) -> Steps[None]:
        world = self.world
        if not world.scenario.fault():
            return
        match world.random.randrange(4):
            case 0:
                self._die()
            case 1:
                yield from self.hand_back()
            case _:
                self._stop_heartbeats()
                yield world.random.uniform(5, 30)

    def _die(self) -> None:
        world = self.world
        if world.scenario.chance(0.5):
            world.kernel.later(world.random.random() * 15, world.report, e.HolderLost(self.name))
        raise Gone

    def _stop_heartbeats(self, lease: float = LEASE_SECONDS) -> None:
        if self._leased:
            self._leased = False
            self.world.queues.let_go(self.message, lease)
