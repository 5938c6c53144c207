"""The metrics of served missions. They come from the schedule log, so all servers agree."""

import math
import time
from collections.abc import Iterator, Sequence
from typing import get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from nightcrew.runs.schedules import allowance
from nightcrew.runs.schedules.schedule_state import WELL, Outcome, ScheduleState
from nightcrew.server.schedule import decide
from nightcrew.server.schedule.served import Served
from nightcrew.views.metrics.families import counter, gauge


class ScheduleMetrics(Collector):
    def __init__(self, schedules: ScheduleState, missions: Sequence[Served]) -> None:
        self._schedules, self._missions = schedules, missions

    def collect(self) -> Iterator[Metric]:
        now, label = time.time(), ["mission"]
        pages = [(served, self._schedules.pages[served.name]) for served in self._missions]
        yield gauge(
            "schedule_due_timestamp_seconds",
            "When the oldest window that has not started was or will be due.",
            label,
            (([s.name], decide.due(page, s.spec, now) or math.inf) for s, page in pages),
        )
        yield gauge(
            "schedule_last_success_timestamp_seconds",
            "When a window last succeeded or found nothing to do.",
            label,
            (([s.name], page.last_well) for s, page in pages),
        )
        yield gauge(
            "schedule_oldest_window_age_seconds",
            "How long the oldest window that is waiting or running has been open.",
            label,
            (
                ([s.name], max((now - w.opened for w in page.open.values()), default=0))
                for s, page in pages
            ),
        )
        yield gauge(
            "schedule_failing",
            "1 if the latest outcome was neither of those, or the mission file is broken.",
            label,
            (
                ([s.name], bool(s.fault or (page.latest and page.latest.outcome not in WELL)))
                for s, page in pages
            ),
        )
        yield counter(
            "schedule_windows",
            "Windows that were settled.",
            [*label, "outcome"],
            (([s.name, o], page.outcomes[o]) for s, page in pages for o in get_args(Outcome)),
        )
        yield gauge(
            "schedule_budget_used_ratio",
            "The share of a day's or a month's budget that is spent or reserved.",
            [*label, "budget"],
            (row for served in self._missions for row in self._shares(served, now)),
        )

    def _shares(self, served: Served, now: float) -> Iterator[tuple[list[str], float]]:
        charges = self._schedules.charges(served.spec.pool or served.name)
        for span, limit in served.spec.spans().items():
            used = allowance.used(charges, span, served.spec, now)
            yield [served.name, span], used / limit if limit else 1.0
