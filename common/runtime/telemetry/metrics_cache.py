"""The runs that a planner speaks for: those that it schedules, and for a while, those it did."""

import re
import time
from collections.abc import Callable

from common.domain.state.run_metrics import RunMetrics

# Many scrapes long, so that a run's last values are seen, and an alert on them can fire.
REST_SECONDS = 900.0
MOST_AT_REST = 100


def label_of(run: str) -> str:
    """A run that is started anew keeps its label, so a nightly mission adds no series."""
    return re.sub(r"-\d+$", "", run)


class MetricsCache:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._scheduled: dict[str, RunMetrics] = {}
        # By label, oldest first, with the time at which each came to rest.
        self._at_rest: dict[str, tuple[float, RunMetrics]] = {}

    def post(self, run: str, reading: RunMetrics) -> None:
        self._scheduled[run] = reading

    def rest(self, run: str) -> None:
        reading = self._scheduled[run]
        self.drop(run)
        self._at_rest[label_of(run)] = (self._clock(), reading)
        if len(self._at_rest) > MOST_AT_REST:
            del self._at_rest[next(iter(self._at_rest))]

    def drop(self, run: str) -> None:
        """What this process knows of the run is out of date."""
        self._scheduled.pop(run, None)
        self._at_rest.pop(label_of(run), None)

    def readings(self) -> dict[str, RunMetrics]:
        since = self._clock() - REST_SECONDS
        recent = {label: reading for label, (at, reading) in self._at_rest.items() if at > since}
        in_order = sorted(self._scheduled.items(), key=lambda item: item[1].sequence)
        return recent | {label_of(run): reading for run, reading in in_order}
