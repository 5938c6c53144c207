"""`planner.scheduler` on the model bus. It can die or freeze wherever the real one awaits."""

from typing import TYPE_CHECKING

from common.domain.fold.replay import Replay
from common.domain.protocol.events import RecordsLost
from common.domain.protocol.jobs import Ticket
from common.domain.protocol.requests import SchedulerRequest
from common.domain.state.phases import Queued
from planner.rules import request_handlers, turn
from tests.simulation.kernel import Process, Steps

if TYPE_CHECKING:
    from tests.simulation.holder import Holder
    from tests.simulation.world import World


class Gone(Exception):
    """The scheduler died, or was overtaken."""


class Scheduler:
    def __init__(self, world: "World") -> None:
        self.replay, self.frozen = Replay(), False
        self._world = world
        self._fresh: dict[SchedulerRequest, Holder] = {}
        self._open: dict[SchedulerRequest, Holder] = {}
        self.process = Process(world.kernel, self._live())

    def hear(self, ask: SchedulerRequest, asker: "Holder") -> None:
        (self._open if ask in self._open else self._fresh)[ask] = asker
        self.process.stir(self._world.latency())

    def _live(self) -> Steps[None]:
        world = self._world
        try:
            yield from self._schedule()
        except Gone:
            world.kernel.later(world.random.random() * 5, world.tend)
        world.schedulers.remove(self)

    def _schedule(self) -> Steps[None]:
        world, replay, entries = self._world, self.replay, self._world.log.entries
        for sequence, entry in enumerate(entries, 1):
            replay.feed(sequence, entry)
        yield from self._turn("planner")
        state = replay.state
        assert state
        while state.going or replay.position < len(entries) or replay.holding:
            if replay.position < len(entries) or self._admissible():
                yield world.latency()
            else:
                self.process.listening = True
                # Far coarser than the real tick, unless a batch is lingering.
                yield 2.0 if state.tasks.lane(Queued) else 15.0
            self._read(len(entries) - world.scenario.chance(0.1))
            if self._admissible() or turn.due(replay, world.kernel.clock):
                yield from self._turn()
        world.rest(state)

    def _read(self, end: int) -> None:
        replay = self.replay
        for sequence in range(replay.position + 1, end + 1):
            entry = self._world.log.entries[sequence - 1]
            if entry.seen is None:
                replay.feed(sequence, entry)
            elif sequence > replay.written:
                raise Gone
            replay.position = sequence

    def _admissible(self) -> list[SchedulerRequest]:
        return [ask for ask in self._fresh if ask.after <= self.replay.position]

    def _turn(self, taking_over: str | None = None) -> Steps[None]:
        world, replay, asks = self._world, self.replay, self._admissible()
        self._open |= {ask: self._fresh.pop(ask) for ask in asks}
        found = []
        if taking_over and replay.state and world.scenario.fault():
            found.append(RecordsLost(replay.state.jobs.last_number + 5))
        entry = turn.take_turn(replay, asks, world.kernel.clock, taking_over, found)
        if world.scenario.chance(0.2):
            yield world.latency()
        yield from self._hazard()
        written = world.log.decide(entry, replay.written)
        if written is None:
            raise Gone
        replay.written = written
        if replay.position == written - 1:
            replay.position = written
        yield from self._hazard()
        yield from self._dispatch()

    def _dispatch(self) -> Steps[None]:
        world, state = self._world, self.replay.state
        assert state
        job_table = state.jobs
        for job, number in job_table.to_recall:
            world.send(world.recall, job, number)
        job_table.to_recall.clear()
        for ask in list(self._open):
            if answer := request_handlers.answer(state, ask):
                world.send(self._open.pop(ask).hear, ask, answer)
        tickets = [Ticket("run", p.ticket, p.job) for p in job_table.take_postable()]
        for ticket in tickets:
            yield from self._hazard()
            world.queues.post(ticket, past_the_window=False)
            if world.scenario.fault():
                world.queues.post(ticket, past_the_window=True)

    def _hazard(self) -> Steps[None]:
        world = self._world
        if not world.scenario.fault(0.1):
            return
        if world.scenario.chance(0.5):
            raise Gone
        self.frozen = True
        world.kernel.later(10.0, world.tend)
        yield world.random.uniform(1, 40)
        self.frozen = False
