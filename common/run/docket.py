"""Every job of a run: whether it is on a queue, with a holder, parked or closed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from common.events import JobClaimed
from common.jobs import Job, Queue, Result, queue_of
from common.run.ledger import Ledger

Status = Literal["queued", "running", "parked", "closed"]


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

    @property
    def id(self) -> str:
        return self.job.id


class Docket:
    def __init__(self, ledger: Ledger, elapsed: Callable[[], float]) -> None:
        self.all: dict[str, Posting] = {}
        self.queued: dict[str, Posting] = {}
        self.running: dict[str, Posting] = {}
        self.parked: dict[str, Posting] = {}
        self.depth: Counter[Queue] = Counter()
        self.active: Counter[Queue] = Counter()
        # What the scheduler has yet to tell the bus. Other readers of the log ignore both.
        self.to_publish: dict[str, Posting] = {}
        self.to_recall: list[tuple[str, int]] = []
        self._ledger, self._elapsed = ledger, elapsed

    def next_id(self) -> str:
        return f"j{len(self.all) + 1}"

    def open(self) -> list[Posting]:
        return [*self.running.values(), *self.queued.values(), *self.parked.values()]

    @staticmethod
    def stops_on_halt(posting: Posting) -> bool:
        """Planning and work stop. Judging goes on, so that what is finished still lands."""
        return queue_of(posting.job) in ("plan", "work")

    def issue(self, job: Job) -> None:
        posting = self.all[job.id] = Posting(job)
        self._set(posting, "queued")

    def claim(self, posting: Posting, claimed: JobClaimed, head: str, now: float) -> None:
        posting.deaths += posting.status == "running"
        self._set(posting, "running")
        posting.epoch += 1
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
        posting.status = status
        posting.calls.clear()
        posting.tools.clear()
        self._file(posting, 1)

    def _file(self, posting: Posting, sign: int) -> None:
        drawers = {
            "queued": (self.queued, self.to_publish),
            "running": (self.running,),
            "parked": (self.parked,),
            "closed": (),
        }[posting.status]
        for drawer in drawers:
            if sign > 0:
                drawer[posting.id] = posting
            else:
                drawer.pop(posting.id, None)
        queue = queue_of(posting.job)
        self.depth[queue] += sign * (posting.status == "queued")
        self.active[queue] += sign * (posting.status in ("queued", "running"))
