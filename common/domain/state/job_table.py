"""Every job of a run: whether it is on a queue, with a holder, parked or closed."""

import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from common.domain.protocol.events import JobClaimed
from common.domain.protocol.jobs import Job, Queue, Result, queue_of
from common.domain.state.ledger import Ledger

Status = Literal["queued", "running", "parked", "closed"]


def line_length(running: int) -> int:
    """How many unclaimed tickets a run may have on a queue from which so many of its jobs run.

    Queues are first in, first out for all runs. With only a short line from each, a small run
    waits for about one job of a huge one. The line grows with the jobs that run, so that an
    autoscaler sees the demand, but less than in proportion, which evens out the runs' shares.
    """
    return 2 + round(math.pow(running, 0.85))


@dataclass(slots=True, eq=False)
class JobRow:
    """One job and who has it."""

    job: Job
    status: Status = "closed"
    ticket: int = 1
    epoch: int = 0
    # Holders from this epoch on have had the present ticket.
    ticket_epoch: int = 1
    claimed: JobClaimed | None = None
    claims: tuple[str, ...] = ()
    # For an attempt, who had its rung of the ladder at the latest claim.
    worker: str | None = None
    start: str | None = None
    since: float = 0.0
    # The run's elapsed time at the latest claim, and how long earlier claims lasted.
    began: float = 0.0
    seconds: float = 0.0
    # Holders that died with this job since it last made progress.
    deaths: int = 0
    # Its latest model call, and all calls that it has asked for, since an ask can arrive twice.
    call: str | None = None
    calls: set[str] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)
    answers: dict[str, str] = field(default_factory=dict)
    result: Result | None = None
    # The run's elapsed time when it got its present status.
    filed: float = 0.0

    @property
    def id(self) -> str:
        return self.job.id


class JobTable:
    def __init__(self, ledger: Ledger, elapsed: Callable[[], float]) -> None:
        self.all: dict[str, JobRow] = {}
        self.last_number = 0
        self.queued: dict[str, JobRow] = {}
        self.running: dict[str, JobRow] = {}
        self.parked: dict[str, JobRow] = {}
        self.depth: Counter[Queue] = Counter()
        self.active: Counter[Queue] = Counter()
        # Oldest first. An ordered dict finds its first item at once, whatever was removed.
        self._by_age: defaultdict[tuple[Queue, str], OrderedDict[str, JobRow]]
        self._by_age = defaultdict(OrderedDict)
        # What the scheduler has yet to tell the bus. Other readers of the log ignore both.
        self.to_publish: defaultdict[Queue, OrderedDict[str, JobRow]] = defaultdict(OrderedDict)
        self.to_recall: list[tuple[str, int]] = []
        self._ledger, self._elapsed = ledger, elapsed

    def next_id(self) -> str:
        return f"j{self.last_number + 1}"

    def open(self) -> list[JobRow]:
        return [*self.running.values(), *self.queued.values(), *self.parked.values()]

    def oldest(self, queue: Queue, status: str) -> JobRow | None:
        """The job that has been queued, or running, for longest."""
        return next(iter(self._by_age[queue, status].values()), None)

    @staticmethod
    def stops_on_halt(job_row: JobRow) -> bool:
        """Planning and work stop. Judging goes on, so that what is finished still lands."""
        return queue_of(job_row.job) in ("plan", "work")

    def take_postable(self) -> list[JobRow]:
        """The jobs whose tickets go on the queues now."""
        taken = []
        for queue, line in self.to_publish.items():
            running, posted = self.active[queue] - self.depth[queue], self.depth[queue] - len(line)
            for _ in range(min(len(line), line_length(running) - posted)):
                taken.append(line.popitem(last=False)[1])
        return taken

    def issue(self, job: Job) -> None:
        job_row = self.all[job.id] = JobRow(job)
        self.last_number += 1
        self._set(job_row, "queued")

    def claim(self, job_row: JobRow, claimed: JobClaimed, head: str, now: float) -> None:
        job_row.deaths += job_row.status == "running"
        self._set(job_row, "running")
        job_row.epoch += 1
        job_row.claims += (claimed.claim,)
        job_row.claimed, job_row.since, job_row.began = claimed, now, self._elapsed()
        job_row.start = job_row.start or head

    def take_back(self, job_row: JobRow, status: Status) -> None:
        """Void the job's ticket, and stop whoever is working on it."""
        if job_row.status == "running":
            self.to_recall.append((job_row.id, job_row.ticket))
        job_row.ticket, job_row.ticket_epoch = job_row.ticket + 1, job_row.epoch + 1
        self._set(job_row, status)

    def finish(self, job_row: JobRow, result: Result) -> None:
        job_row.result = result
        self._set(job_row, "closed")

    def _set(self, job_row: JobRow, status: Status) -> None:
        if job_row.call:
            self._ledger.give_up(job_row.call)
        if job_row.status == "running":
            job_row.seconds += self._elapsed() - job_row.began
        self._file(job_row, -1)
        job_row.status, job_row.filed = status, self._elapsed()
        job_row.calls.clear()
        job_row.tools.clear()
        self._file(job_row, 1)

    def _file(self, job_row: JobRow, sign: int) -> None:
        queue = queue_of(job_row.job)
        indexes = {
            "queued": (self.queued, self.to_publish[queue], self._by_age[queue, "queued"]),
            "running": (self.running, self._by_age[queue, "running"]),
            "parked": (self.parked,),
            "closed": (),
        }[job_row.status]
        for index in indexes:
            if sign > 0:
                index[job_row.id] = job_row
            else:
                index.pop(job_row.id, None)
        # What is half paid for goes first.
        if sign > 0 and job_row.status == "queued" and job_row.id in self._ledger.by_job:
            self.to_publish[queue].move_to_end(job_row.id, last=False)
        self.depth[queue] += sign * (job_row.status == "queued")
        self.active[queue] += sign * (job_row.status in ("queued", "running"))
