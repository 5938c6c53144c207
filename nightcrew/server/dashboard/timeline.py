"""What a run's state forgets: who held each slot when, and how the spend grew.

Time is the run's own, which stands still while the run is stopped.
"""

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, get_args

from common.domain.protocol import events as e
from common.domain.protocol import jobs as j
from common.domain.state.ledger import Spend
from common.domain.state.state import State

COLUMNS = 200
LANES_PER_QUEUE = 8

# Where several share a column, the last of these shows.
Ending = Literal["withdrawn", "good", "running", "bad"]
_ENDINGS: tuple[Ending, ...] = get_args(Ending)


@dataclass(slots=True)
class Span:
    job: j.Job
    lane: int
    start: float
    end: float = math.inf
    ending: Ending = "running"


class Timeline:
    def __init__(self) -> None:
        self._lanes: defaultdict[j.Queue, list[list[Span]]] = defaultdict(list)
        self._free: defaultdict[j.Queue, list[int]] = defaultdict(list)
        self._open: dict[str, Span] = {}
        self._spend = [(0.0, Spend())]
        # When anything last happened, and whether the run has come to rest since it was resumed.
        self.last_active, self.rested = 0.0, False

    def hear(self, state: State, event: e.Event, at: float) -> None:
        now, running = state.elapsed, state.jobs.running
        self.last_active = max(self.last_active, at)
        self.rested = not state.going or (self.rested and not isinstance(event, e.Resumed))
        if isinstance(event, e.JobClaimed):
            self._close(event.job, now, "withdrawn")
            self._begin(running[event.job].job, now)
        elif isinstance(event, e.JobFinished):
            self._close(event.job, now, ending_of(event.result))
        # Many events take a job from its holder. The count shows that one has.
        if len(self._open) != len(running):
            for job in self._open.keys() - running.keys():
                self._close(job, now, "withdrawn")
        if state.ledger.spent is not self._spend[-1][1]:
            self._spend.append((now, state.ledger.spent))
            if len(self._spend) > 4 * COLUMNS:
                self._spend = self._thinned_spend(now)

    def timeline(self, now: float, attended: bool) -> list[dict[str, Any]]:
        """Each queue's first slots. A bar is its start, its end, its ending and its subject.

        A run that was killed has jobs that never ended, and that nobody is busy with.
        """
        return [
            {
                "queue": queue,
                "slots": len(lanes),
                "busy": len(lanes) - len(self._free[queue]) if attended else 0,
                "lanes": [_bars(lane, now) for lane in lanes[:LANES_PER_QUEUE]],
            }
            for queue in get_args(j.Queue)
            if (lanes := self._lanes[queue])
        ]

    def spend(self, key: str, now: float) -> list[tuple[float, float]]:
        return [(round(at, 2), getattr(spent, key)) for at, spent in self._thinned_spend(now)]

    def _thinned_spend(self, now: float) -> list[tuple[float, Spend]]:
        last_of_column = {_column(point[0], now): point for point in self._spend[1:]}
        return [self._spend[0], *last_of_column.values()]

    def _begin(self, job: j.Job, now: float) -> None:
        lanes, free = self._lanes[j.queue_of(job)], self._free[j.queue_of(job)]
        if not free:
            free.append(len(lanes))
            lanes.append([])
        span = self._open[job.id] = Span(job, heapq.heappop(free), now)
        lanes[span.lane].append(span)

    def _close(self, job: str, now: float, ending: Ending) -> None:
        if span := self._open.pop(job, None):
            span.end, span.ending = now, ending
            heapq.heappush(self._free[j.queue_of(span.job)], span.lane)


def ending_of(result: j.Result) -> Ending:
    match result:
        case j.Retry() | j.EndIteration() | j.Failed() | j.Gated(passed=False):
            return "bad"
        case j.Shadowed(verdict):
            return ending_of(verdict) if verdict else "withdrawn"
        case j.Audited(unmet, verdict) if unmet or not isinstance(verdict, j.Accept | None):
            return "bad"
        case _:
            return "good"


def _column(at: float, now: float) -> int:
    return min(int(at / now * COLUMNS), COLUMNS - 1) if now else 0


def _bars(spans: list[Span], now: float) -> list[tuple[float, float, Ending, str | None]]:
    if len(spans) <= COLUMNS // 2:
        return [
            (round(s.start, 2), round(min(s.end, now), 2), s.ending, j.task_of(s.job) or s.job.id)
            for s in spans
        ]
    ranks = [-1] * COLUMNS
    for span in spans:
        rank = _ENDINGS.index(span.ending)
        for column in range(_column(span.start, now), _column(min(span.end, now), now) + 1):
            ranks[column] = max(ranks[column], rank)
    bars: list[tuple[float, float, Ending, str | None]] = []
    end, width = 0, now / COLUMNS
    for rank, columns in groupby(ranks):
        start, end = end, end + len(list(columns))
        if rank >= 0:
            bars.append((round(start * width, 2), round(end * width, 2), _ENDINGS[rank], None))
    return bars
