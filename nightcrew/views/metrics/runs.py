"""Facts about runs. They are read off the log's fold, so nothing that restarts counts twice."""

import math
import time
from collections.abc import Iterator
from typing import get_args, get_type_hints

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from common.base.text import one_line
from common.domain.fold.replay import Replay
from common.domain.protocol.events import Halt
from common.domain.state.run_metrics import STATUSES, RunMetrics, read
from common.domain.state.waiting import Cause
from common.runtime.telemetry.metrics_cache import MetricsCache
from nightcrew.views.metrics.families import Families

_STOPS: tuple[str, ...] = get_args(get_type_hints(Halt)["kind"])


class RunCollector(Collector):
    """The only run at its address, which therefore has no label."""

    def __init__(self) -> None:
        # Set once it has caught up. Half a fold would look like counters that were reset.
        self.replay = Replay()

    def collect(self) -> Iterator[Metric]:
        if state := self.replay.state:
            yield from _families(Families([], {(): read(state, self.replay.written, time.time())}))


class FleetCollector(Collector):
    """The runs that one planner of a fleet speaks for."""

    def __init__(self, metrics_cache: MetricsCache) -> None:
        self._metrics_cache = metrics_cache

    def collect(self) -> Iterator[Metric]:
        readings = {(run,): reading for run, reading in self._metrics_cache.readings().items()}
        return _families(Families(["run"], readings))


def _families(runs: Families[RunMetrics]) -> Iterator[Metric]:
    for part in (_standing, _outcomes, _jobs, _merge_queue, _spend):
        yield from part(runs)


def _standing(runs: Families[RunMetrics]) -> Iterator[Metric]:
    yield runs.gauge(
        "run_log_sequence",
        "How far into the log these values are. Of two exporters of a run, the higher is right.",
        lambda r: r.sequence,
    )
    yield runs.gauge(
        "run_status",
        "1 for the status that the run has, and 0 for the others.",
        lambda r: {status: status == r.status for status in STATUSES},
        "status",
    )
    yield runs.gauge(
        "run_stopped",
        "1 for the kind of thing that has stopped the run, and 0 for the others.",
        lambda r: {kind: bool(r.stopped and r.stopped.kind == kind) for kind in _STOPS},
        "kind",
    )
    yield runs.gauge(
        "run_stop_info",
        "1 while the run is stopped, with the first line of the reason.",
        lambda r: {one_line(r.stopped.reason.partition("\n")[0]): 1} if r.stopped else {},
        "reason",
    )
    yield runs.gauge(
        "run_end_estimate_timestamp_seconds",
        "When the tasks that are planned should be done. NaN if that cannot be estimated.",
        lambda r: math.nan if r.ends is None else r.ends,
    )
    yield runs.gauge(
        "breaker_open", "1 if the circuit breaker has stopped the run.", lambda r: r.breaker_open
    )
    yield runs.gauge(
        "last_progress_timestamp_seconds",
        "When a job last ended, a model answered, or a person set the run going.",
        lambda r: r.progressed,
    )
    yield runs.gauge(
        "run_waiting",
        "1 for what a run that is getting no further waits for, and 0 for the other causes.",
        lambda r: {cause: cause == r.waiting_for for cause in get_args(Cause)},
        "cause",
    )
    yield runs.gauge("waits", "Approvals and questions that wait for a person.", lambda r: r.waits)


def _outcomes(runs: Families[RunMetrics]) -> Iterator[Metric]:
    yield runs.gauge("tasks", "Tasks in each state.", lambda r: r.tasks, "state")
    yield runs.counter("verdicts", "Verdicts given.", lambda r: r.verdicts, "verdict")
    yield runs.counter(
        "rejections",
        "Attempts that did not land, whatever refused them.",
        lambda r: r.rejections,
        "cause",
    )


def _jobs(runs: Families[RunMetrics]) -> Iterator[Metric]:
    yield runs.gauge("queue_depth", "Unclaimed jobs.", lambda r: r.depth, "queue")
    yield runs.gauge(
        "jobs_running", "Jobs that a process has claimed.", lambda r: r.running, "queue"
    )
    yield runs.gauge(
        "oldest_job_age_seconds",
        "How long the oldest job has been queued, or running. 0 if there is none.",
        lambda r: r.ages,
        "queue",
        "status",
    )
    yield runs.histogram("attempt_duration_seconds", "Time per attempt.", lambda r: r.attempts)


def _merge_queue(runs: Families[RunMetrics]) -> Iterator[Metric]:
    yield runs.histogram("gate_duration_seconds", "Time per gate run.", lambda r: r.gates)
    yield runs.histogram("probe_duration_seconds", "Time per probe job.", lambda r: r.probes)
    yield runs.gauge(
        "gate_jobs_running",
        "Whole gate runs and probes that are running, by what each is for.",
        lambda r: {key: number for key, (number, _) in r.gating.items()},
        "kind",
        "purpose",
    )
    yield runs.gauge(
        "gate_job_age_seconds",
        "How long the oldest of them has been running. 0 if there is none.",
        lambda r: {key: age for key, (_, age) in r.gating.items()},
        "kind",
        "purpose",
    )
    yield runs.gauge(
        "changes_searched",
        "Changes of a failed batch that have neither landed nor been blamed.",
        lambda r: r.searched,
    )
    yield runs.counter(
        "redos", "Attempts that were done again because of a conflict.", lambda r: r.redos
    )


def _spend(runs: Families[RunMetrics]) -> Iterator[Metric]:
    def tokens(r: RunMetrics) -> dict[tuple[str, ...], float]:
        kinds = ("input", "output", "cache_read", "cache_write")
        return {(*key, kind): getattr(t, kind) for key, t in r.tallies.items() for kind in kinds}

    def usd(r: RunMetrics) -> dict[tuple[str, ...], float]:
        # What is assumed for a lost call may be corrected downwards, which no counter can do.
        return {key: tally.usd for key, tally in r.tallies.items()}

    yield runs.gauge(
        "budget_used_ratio", "The share of each ceiling used.", lambda r: r.budgets, "budget"
    )
    yield runs.counter("model_tokens", "Tokens used.", tokens, "role", "model", "kind")
    yield runs.counter("model_cost_usd", "Cost of answered calls.", usd, "role", "model")
