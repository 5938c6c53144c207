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
class Posting:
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


class Docket:
    def __init__(self, ledger: Ledger, elapsed: Callable[[], float]) -> None:
        self.all: dict[str, Posting] = {}
        self.last_number = 0
        self.queued: dict[str, Posting] = {}
        self.running: dict[str, Posting] = {}
        self.parked: dict[str, Posting] = {}
        self.depth: Counter[Queue] = Counter()
        self.active: Counter[Queue] = Counter()
        # Oldest first. An ordered dict finds its first item at once, whatever was removed.
        self._by_age: defaultdict[tuple[Queue, str], OrderedDict[str, Posting]]
        self._by_age = defaultdict(OrderedDict)
        # What the scheduler has yet to tell the bus. Other readers of the log ignore both.
        self.to_publish: defaultdict[Queue, OrderedDict[str, Posting]] = defaultdict(OrderedDict)
        self.to_recall: list[tuple[str, int]] = []
        self._ledger, self._elapsed = ledger, elapsed

    def next_id(self) -> str:
        return f"j{self.last_number + 1}"

    def open(self) -> list[Posting]:
        return [*self.running.values(), *self.queued.values(), *self.parked.values()]

    def oldest(self, queue: Queue, status: str) -> Posting | None:
        """The job that has been queued, or running, for longest."""
        return next(iter(self._by_age[queue, status].values()), None)

    @staticmethod
    def stops_on_halt(posting: Posting) -> bool:
        """Planning and work stop. Judging goes on, so that what is finished still lands."""
        return queue_of(posting.job) in ("plan", "work")

    def take_postable(self) -> list[Posting]:
        """The jobs whose tickets go on the queues now."""
        taken = []
        for queue, line in self.to_publish.items():
            running, posted = self.active[queue] - self.depth[queue], self.depth[queue] - len(line)
            for _ in range(min(len(line), line_length(running) - posted)):
                taken.append(line.popitem(last=False)[1])
        return taken

    def issue(self, job: Job) -> None:
        posting = self.all[job.id] = Posting(job)
        self.last_number += 1
        self._set(posting, "queued")

    def claim(self, posting: Posting, claimed: JobClaimed, head: str, now: float) -> None:
        posting.deaths += posting.status == "running"
        self._set(posting, "running")
        posting.epoch += 1
        posting.claims += (claimed.claim,)
        posting.claimed, posting.since, posting.began = claimed, now, self._elapsed()
        posting.start = posting.start or head

    def take_back(self, posting: Posting, status: Status) -> None:
        """Void the job's ticket, and stop whoever is working on it."""
        if posting.status == "running":
            self.to_recall.append((posting.id, posting.ticket))
        posting.ticket, posting.ticket_epoch = posting.ticket + 1, posting.epoch + 1
        self._set(posting, status)

    def finish(self, posting: Posting, result: Result) -> None:
        posting.result = result
        self._set(posting, "closed")

    def _set(self, posting: Posting, status: Status) -> None:
        if posting.call:
            self._ledger.give_up(posting.call)
        if posting.status == "running":
            posting.seconds += self._elapsed() - posting.began
        self._file(posting, -1)
        posting.status, posting.filed = status, self._elapsed()
        posting.calls.clear()
        posting.tools.clear()
        self._file(posting, 1)

    def _file(self, posting: Posting, sign: int) -> None:
        queue = queue_of(posting.job)
        drawers = {
            "queued": (self.queued, self.to_publish[queue], self._by_age[queue, "queued"]),
            "running": (self.running, self._by_age[queue, "running"]),
            "parked": (self.parked,),
            "closed": (),
        }[posting.status]
        for drawer in drawers:
            if sign > 0:
                drawer[posting.id] = posting
            else:
                drawer.pop(posting.id, None)
        # What is half paid for goes first.
        if sign > 0 and posting.status == "queued" and posting.id in self._ledger.by_job:
            self.to_publish[queue].move_to_end(posting.id, last=False)
        self.depth[queue] += sign * (posting.status == "queued")
        self.active[queue] += sign * (posting.status in ("queued", "running"))
