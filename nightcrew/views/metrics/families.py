"""Builds metric families from subjects of one kind, such as runs, and a way to read each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Generic, TypeVar

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from common.base.histogram import Histogram

T = TypeVar("T")

# A subject's one sample. In a family with labels of its own, a sample by each of their values.
Read = Callable[[T], float | Mapping[Any, float]]


class Families(Generic[T]):
    def __init__(self, by: Sequence[str], subjects: Mapping[Any, T]) -> None:
        """Each subject is under its values of the labels `by`, which every family has."""
        self._by, self._subjects = by, subjects

    def gauge(self, name: str, meaning: str, read: Read[T], *labels: str) -> Metric:
        family = GaugeMetricFamily(f"nightcrew_{name}", meaning, labels=[*self._by, *labels])
        for values, sample in self._samples(read):
            family.add_metric(values, sample)
        return family

    def counter(self, name: str, meaning: str, read: Read[T], *labels: str) -> Metric:
        family = CounterMetricFamily(f"nightcrew_{name}", meaning, labels=[*self._by, *labels])
        for values, sample in self._samples(read):
            family.add_metric(values, sample)
        return family

    def histogram(self, name: str, meaning: str, read: Callable[[T], Histogram]) -> Metric:
        family = HistogramMetricFamily(f"nightcrew_{name}", meaning, labels=self._by)
        for values, subject in self._subjects.items():
            sample = read(subject)
            edges = [*map(str, sample.edges), "+Inf"]
            buckets = list(zip(edges, accumulate(sample.counts), strict=True))
            family.add_metric(values, buckets, sample.total)
        return family

    def _samples(self, read: Read[T]) -> Iterator[tuple[tuple[str, ...], float]]:
        for values, subject in self._subjects.items():
            found = read(subject)
            for own, sample in found.items() if isinstance(found, Mapping) else [((), found)]:
                yield values + (own if isinstance(own, tuple) else (own,)), sample
