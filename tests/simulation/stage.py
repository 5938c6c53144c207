"""The real core with no world around it, for tests that script each step themselves."""

from collections.abc import Iterable
from typing import Any

from common.domain.fold.replay import Replay
from common.domain.mission.mission import JudgeSpec, Mission, PlannerSpec, Rung
from common.domain.mission.run_spec import RunSpec, Source
from common.domain.mission.task import Change, Task
from common.domain.protocol import events as e
from common.domain.protocol.jobs import (
    Accept,
    Attempted,
    GateJob,
    JudgeJob,
    PlanJob,
    Planned,
    Result,
    WorkJob,
)
from common.domain.protocol.requests import Claim, SchedulerRequest
from common.domain.state.phases import Busy
from planner.rules.turn import due, take_turn
from tests.simulation.gate import GATE, Gate
from tests.simulation.repository import BASE, Patch, Repository


def run_spec(**keys: Any) -> RunSpec:
    usual: dict[str, Any] = {
        "planner": PlannerSpec(file="tasks.json"),
        "worker": (Rung(command="fix"),),
        "judge": JudgeSpec(GATE),
    }
    return RunSpec(Mission("staged", "Arrive.", **(usual | keys)), Source(BASE))


def task(name: str, *paths: str, **fields: Any) -> Task:
    return Task(name, name, paths=paths, **fields)


class Stage:
    def __init__(self, tasks: Iterable[Task] = (), pilot: int | None = None, **keys: Any) -> None:
        """A run whose base has passed the gate and whose plan is `tasks`."""
        self.replay, self.repository, self.now = Replay(), Repository(), 0.0
        self.model = Gate(self.repository)
        self.events: list[e.Event] = []
        started = (e.RunStarted(run_spec(**keys)), e.Resumed(pilot=pilot))
        self.replay.feed(1, e.LogEntry(e.FORMAT, 0.0, started))
        self.state = self.replay.begin(0.0)
        self.turn()
        self.gate()
        for job_row in self.state.jobs.open():
            if isinstance(job_row.job, PlanJob):
                self.report(e.JobFinished(job_row.id, Planned(tuple(tasks))))

    def turn(self, *asks: SchedulerRequest) -> None:
        self.events += take_turn(self.replay, asks, self.now).events
        while due(self.replay, self.now):
            self.events += take_turn(self.replay, (), self.now).events

    def report(self, *events: e.Event) -> None:
        self.replay.feed(self.replay.position + 1, e.LogEntry(e.FORMAT, self.now, events))
        self.turn()

    def wait(self, seconds: float) -> None:
        self.now += seconds
        if due(self.replay, self.now):
            self.turn()

    def label(self, name: str) -> str:
        return self.state.tasks.rows[name].label

    def job(self, name: str) -> str:
        phase = self.state.tasks.rows[name].phase
        assert isinstance(phase, Busy), f"{name} has no job out: {phase}"
        return phase.job

    def claim(self, job: str) -> int:
        """The new holder's epoch."""
        job_row = self.state.jobs.all[job]
        self.turn(Claim(f"claim {job_row.epoch}", job, job_row.ticket, "holder", 1, 0, 0, e.FORMAT))
        return job_row.epoch

    def finish(self, name: str, result: Result) -> None:
        self.report(e.JobFinished(self.job(name), result))

    def work(self, name: str, *flaws: str) -> None:
        """Take a task through its worker and its judge."""
        assert isinstance(self.state.jobs.all[self.job(name)].job, WorkJob)
        start = self.state.work_start
        commit = self.repository.commit(start, Patch(name, frozenset(flaws)))
        self.finish(name, Attempted(Change(start, commit)))
        assert isinstance(self.state.jobs.all[self.job(name)].job, JudgeJob)
        self.finish(name, Accept())

    def claim_gate(self) -> GateJob | None:
        """The content that the oldest gate job gets, unless it has become pointless."""
        name = next(iter(self.state.merging.unassigned))
        self.claim(name)
        run = self.state.merging.out.get(name)
        return run and run.job

    def gate(self) -> None:
        """Answer gate jobs, one at a time, for as long as there are any."""
        while self.state.merging.unassigned:
            if job := self.claim_gate():
                self.report(e.JobFinished(job.id, self.model.run(job, self.state.run_spec)))

    def land(self, name: str, *flaws: str) -> None:
        self.work(name, *flaws)
        self.wait(60)
        self.gate()
