"""The runs that a planner speaks for: those it schedules, stopped ones, and lately ended ones."""

import re
import time
from collections.abc import Callable

from common.domain.state.run_metrics import RunMetrics

# Many scrapes long, so that a run's last values are seen, and an alert on them can fire.
ENDED_SECONDS = 900.0
MOST_ENDED = 100


def label_of(run: str) -> str:
    """A run that is started anew keeps its label, so a nightly mission adds no series."""
    return re.sub(r"-\d+$", "", run)


class MetricsCache:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._scheduled: dict[str, RunMetrics] = {}
        self._at_rest: dict[str, RunMetrics] = {}

    def post(self, run: str, reading: RunMetrics) -> None:
        self._scheduled[run] = reading
        self._at_rest.pop(run, None)

    def rest(self, run: str, reading: RunMetrics) -> None:
        self._scheduled.pop(run, None)
        self._at_rest[run] = reading
        ended = [run for run, reading in self._at_rest.items() if not reading.stopped]
        for old in sorted(ended, key=lambda run: self._at_rest[run].written)[:-MOST_ENDED]:
            del self._at_rest[old]

    def drop(self, run: str) -> None:
        """What this process knows of the run is out of date."""
        self._scheduled.pop(run, None)
        self._at_rest.pop(run, None)

    def readings(self) -> dict[str, RunMetrics]:
        since = self._clock() - ENDED_SECONDS
        resting = {run: r for run, r in self._at_rest.items() if r.stopped or r.written > since}
        in_order = sorted((resting | self._scheduled).items(), key=lambda item: item[1].sequence)
        return {label_of(run): reading for run, reading in in_order}
