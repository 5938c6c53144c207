"""Prometheus metrics. They are read off the run's state, so no restart counts anything twice."""

import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import get_args

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from common.errors import NightcrewError
from common.jobs import Queue, WorkJob
from common.run import budget
from common.run.phases import LABELS
from common.run.state import State

_BUCKETS = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 1800, 3600)


class RunCollector(Collector):
    """Scraped from another thread, so it copies whatever it iterates over."""

    def __init__(self, current: Callable[[], State | None]) -> None:
        self._current = current

    def collect(self) -> Iterator[Metric]:
        if (state := self._current()) is None:
            return
        tasks = GaugeMetricFamily("nightcrew_tasks", "Tasks in each state.", labels=["state"])
        for label in LABELS:
            tasks.add_metric([label], state.board.counts[label])
        verdicts = CounterMetricFamily("nightcrew_verdicts", "Verdicts given.", labels=["verdict"])
        for verdict in ("accept", "retry", "end_iteration"):
            verdicts.add_metric([verdict], state.verdicts[verdict])
        depth = GaugeMetricFamily("nightcrew_queue_depth", "Unclaimed jobs.", labels=["queue"])
        for queue in get_args(Queue):
            depth.add_metric([queue], state.docket.depth[queue])
        used = GaugeMetricFamily(
            "nightcrew_budget_used_ratio", "The share of each ceiling used.", labels=["budget"]
        )
        for key, (amount, limit) in budget.usage(state).items():
            used.add_metric([key], amount / limit if limit else 1)
        yield from (tasks, verdicts, depth, used, *_spend(state))
        postings = list(state.docket.all.values())
        attempts = (p.seconds for p in postings if isinstance(p.job, WorkJob) and p.result)
        yield _histogram("nightcrew_attempt_duration_seconds", "Time per attempt.", attempts)
        gates = state.merging.durations
        yield _histogram("nightcrew_gate_duration_seconds", "Time per gate run.", gates)


def _spend(state: State) -> tuple[Metric, Metric]:
    by = ["role", "model"]
    tokens = CounterMetricFamily("nightcrew_model_tokens", "Tokens used.", labels=[*by, "kind"])
    cost = CounterMetricFamily("nightcrew_model_cost_usd", "Cost of answered calls.", labels=by)
    for key, tally in list(state.ledger.tallies.items()):
        # What is assumed for a lost call may be corrected downwards, which no counter can do.
        cost.add_metric(key, tally.usd)
        for kind in ("input", "output", "cache_read", "cache_write"):
            tokens.add_metric([*key, kind], getattr(tally, kind))
    return tokens, cost


def _histogram(name: str, description: str, values: Iterable[float]) -> Metric:
    ordered = sorted(values)
    buckets = [(str(float(edge)), bisect.bisect_right(ordered, edge)) for edge in _BUCKETS]
    return HistogramMetricFamily(
        name, description, buckets=[*buckets, ("+Inf", len(ordered))], sum_value=sum(ordered)
    )


@contextmanager
def serving_metrics(port: int, current: Callable[[], State | None]) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(RunCollector(current))
    try:
        server, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise NightcrewError(
            f"Cannot serve metrics on port {port}: {error.strerror}. Choose another --metrics-port."
        ) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
