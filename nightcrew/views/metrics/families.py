"""Builds metric families from rows: the values of the labels, and then the sample."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from common.base.histogram import Histogram

Rows = Iterable[tuple[Sequence[str], float]]


def gauge(name: str, meaning: str, labels: Sequence[str], rows: Rows) -> Metric:
    family = GaugeMetricFamily(f"nightcrew_{name}", meaning, labels=labels)
    for values, sample in rows:
        family.add_metric(values, sample)
    return family


def counter(name: str, meaning: str, labels: Sequence[str], rows: Rows) -> Metric:
    family = CounterMetricFamily(f"nightcrew_{name}", meaning, labels=labels)
    for values, sample in rows:
        family.add_metric(values, sample)
    return family


def histogram(
    name: str, meaning: str, labels: Sequence[str], rows: Iterable[tuple[Sequence[str], Histogram]]
) -> Metric:
    family = HistogramMetricFamily(f"nightcrew_{name}", meaning, labels=labels)
    for values, sample in rows:
        edges = [*map(str, sample.edges), "+Inf"]
        buckets = list(zip(edges, accumulate(sample.counts), strict=True))
        family.add_metric(values, buckets, sample.total)
    return family
