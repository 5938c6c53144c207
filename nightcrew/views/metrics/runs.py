"""Facts about runs. They are read off the log's fold, so nothing that restarts counts twice."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import get_args

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from common.domain.state.run_metrics import STATUSES, RunMetrics, read
from common.domain.state.state import State
from common.domain.state.waiting import Cause
from common.runtime.telemetry.metrics_cache import MetricsCache
from nightcrew.views.metrics.families import counter, gauge, histogram

# Each reading, by the values of the labels that tell it from the others.
Runs = Mapping[tuple[str, ...], RunMetrics]


class RunCollector(Collector):
    """The only run at its address, which therefore has no label."""

    def __init__(
        self, current: Callable[[], State | None], sequence: Callable[[], int] = lambda: 0
    ) -> None:
        self._current, self._sequence = current, sequence

    def collect(self) -> Iterator[Metric]:
        if state := self._current():
            yield from _families([], {(): read(state, self._sequence(), time.time())})


class FleetCollector(Collector):
    """The runs that one planner of a fleet speaks for."""

    def __init__(self, metrics_cache: MetricsCache) -> None:
        self._metrics_cache = metrics_cache

    def collect(self) -> Iterator[Metric]:
        return _families(["run"], {(run,): r for run, r in self._metrics_cache.readings().items()})


def _families(by: list[str], runs: Runs) -> Iterator[Metric]:
    for part in (_standing, _outcomes, _jobs, _merge_queue, _spend):
        yield from part(by, runs)


def _standing(by: list[str], runs: Runs) -> Iterator[Metric]:
    yield gauge(
        "run_log_sequence",
        "How far into the log these values are. Of two exporters of a run, the higher is right.",
        by,
        ((run, r.sequence) for run, r in runs.items()),
    )
    yield gauge(
        "run_status",
        "1 for the status that the run has, and 0 for the others.",
        [*by, "status"],
        (((*run, s), int(s == r.status)) for run, r in runs.items() for s in STATUSES),
    )
    yield gauge(
        "breaker_open",
        "1 if the circuit breaker has stopped the run.",
        by,
        ((run, int(r.breaker_open)) for run, r in runs.items()),
    )
    yield gauge(
        "last_progress_timestamp_seconds",
        "When a job last ended, a model answered, or a person set the run going.",
        by,
        ((run, r.progressed) for run, r in runs.items()),
    )
    yield gauge(
        "run_waiting",
        "1 for what a run that is getting no further waits for, and 0 for the other causes.",
        [*by, "cause"],
        (((*run, c), int(c == r.waiting_for)) for run, r in runs.items() for c in get_args(Cause)),
    )
    yield gauge(
        "waits",
        "Approvals and questions that wait for a person.",
        by,
        ((run, r.waits) for run, r in runs.items()),
    )


def _outcomes(by: list[str], runs: Runs) -> Iterator[Metric]:
    yield gauge(
        "tasks",
        "Tasks in each state.",
        [*by, "state"],
        (((*run, state), n) for run, r in runs.items() for state, n in r.tasks.items()),
    )
    yield counter(
        "verdicts",
        "Verdicts given.",
        [*by, "verdict"],
        (((*run, verdict), n) for run, r in runs.items() for verdict, n in r.verdicts.items()),
    )
    yield counter(
        "rejections",
        "Attempts that did not land, whatever refused them.",
        [*by, "cause"],
        (((*run, cause), n) for run, r in runs.items() for cause, n in r.rejections.items()),
    )


def _jobs(by: list[str], runs: Runs) -> Iterator[Metric]:
    yield gauge(
        "queue_depth",
        "Unclaimed jobs.",
        [*by, "queue"],
        (((*run, queue), n) for run, r in runs.items() for queue, n in r.depth.items()),
    )
    yield gauge(
        "jobs_running",
        "Jobs that a process has claimed.",
        [*by, "queue"],
        (((*run, queue), n) for run, r in runs.items() for queue, n in r.running.items()),
    )
    yield gauge(
        "oldest_job_age_seconds",
        "How long the oldest job has been queued, or running. 0 if there is none.",
        [*by, "queue", "status"],
        (((*run, *key), age) for run, r in runs.items() for key, age in r.ages.items()),
    )
    attempts = ((run, r.attempts) for run, r in runs.items())
    yield histogram("attempt_duration_seconds", "Time per attempt.", by, attempts)


def _merge_queue(by: list[str], runs: Runs) -> Iterator[Metric]:
    gates = ((run, r.gates) for run, r in runs.items())
    yield histogram("gate_duration_seconds", "Time per gate run.", by, gates)
    probes = ((run, r.probes) for run, r in runs.items())
    yield histogram("probe_duration_seconds", "Time per probe job.", by, probes)
    jobs = [((*run, *key), found) for run, r in runs.items() for key, found in r.gating.items()]
    yield gauge(
        "gate_jobs_running",
        "Whole gate runs and probes that are running, by what each is for.",
        [*by, "kind", "purpose"],
        ((key, number) for key, (number, _) in jobs),
    )
    yield gauge(
        "gate_job_age_seconds",
        "How long the oldest of them has been running. 0 if there is none.",
        [*by, "kind", "purpose"],
        ((key, age) for key, (_, age) in jobs),
    )
    yield gauge(
        "changes_searched",
        "Changes of a failed batch that have neither landed nor been blamed.",
        by,
        ((run, r.searched) for run, r in runs.items()),
    )
    yield counter(
        "redos",
        "Attempts that were done again because of a conflict.",
        by,
        ((run, r.redos) for run, r in runs.items()),
    )


def _spend(by: list[str], runs: Runs) -> Iterator[Metric]:
    yield gauge(
        "budget_used_ratio",
        "The share of each ceiling used.",
        [*by, "budget"],
        (((*run, key), share) for run, r in runs.items() for key, share in r.budgets.items()),
    )
    tallies = [((*run, *key), tally) for run, r in runs.items() for key, tally in r.tallies.items()]
    kinds = ("input", "output", "cache_read", "cache_write")
    yield counter(
        "model_tokens",
        "Tokens used.",
        [*by, "role", "model", "kind"],
        (((*key, kind), getattr(tally, kind)) for key, tally in tallies for kind in kinds),
    )
    # What is assumed for a lost call may be corrected downwards, which no counter can do.
    yield counter(
        "model_cost_usd",
        "Cost of answered calls.",
        [*by, "role", "model"],
        ((key, tally.usd) for key, tally in tallies),
    )
