"""The metrics of served missions. They come from the schedule log, so all servers agree."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from nightcrew.runs.schedules import allowance
from nightcrew.runs.schedules.schedule_state import WELL, MissionWindows, Outcome, ScheduleState
from nightcrew.server.schedule import decide
from nightcrew.server.schedule.served import Served
from nightcrew.views.metrics.families import Families


class ScheduleMetrics(Collector):
    def __init__(self, schedules: ScheduleState, missions: Sequence[Served]) -> None:
        self._schedules, self._missions = schedules, missions

    def collect(self) -> Iterator[Metric]:
        now, each = time.time(), Families(["mission"], {(s.name,): s for s in self._missions})

        def page(served: Served) -> MissionWindows:
            return self._schedules.pages[served.name]

        yield each.gauge(
            "schedule_due_timestamp_seconds",
            "When the oldest window that has not started was or will be due.",
            lambda s: decide.due(page(s), s.spec, now) or math.inf,
        )
        yield each.gauge(
            "schedule_last_success_timestamp_seconds",
            "When a window last succeeded or found nothing to do.",
            lambda s: page(s).last_well,
        )
        yield each.gauge(
            "schedule_oldest_window_age_seconds",
            "How long the oldest window that is waiting or running has been open.",
            lambda s: max((now - window.opened for window in page(s).open.values()), default=0),
        )
        yield each.gauge(
            "schedule_failing",
            "1 if the latest outcome was neither of those, or the mission file is broken.",
            lambda s: bool(s.fault or ((latest := page(s).latest) and latest.outcome not in WELL)),
        )
        yield each.counter(
            "schedule_windows",
            "Windows that were settled.",
            lambda s: {outcome: page(s).outcomes[outcome] for outcome in get_args(Outcome)},
            "outcome",
        )
        yield each.gauge(
            "schedule_budget_used_ratio",
            "The share of a day's or a month's budget that is spent or reserved.",
            lambda s: dict(self._shares(s, now)),
            "budget",
        )

    def _shares(self, served: Served, now: float) -> Iterator[tuple[str, float]]:
        charges = self._schedules.charges(served.spec.pool or served.name)
        for span, limit in served.spec.spans().items():
            used = allowance.used(charges, span, served.spec, now)
            yield span, used / limit if limit else 1.0
