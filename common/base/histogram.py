"""Durations in fixed buckets, so that reading them costs the same however many there are."""

from bisect import bisect_left
from dataclasses import dataclass

JOB_EDGES = (0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 1800.0, 3600.0)
CALL_EDGES = (0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 320.0, 640.0)


@dataclass(slots=True)
class Histogram:
    edges: tuple[float, ...]
    # One for each edge, and a last one for what is beyond them all.
    counts: list[int]
    total: float = 0.0

    @classmethod
    def over(cls, edges: tuple[float, ...]) -> "Histogram":
        return cls(edges, [0] * (len(edges) + 1))

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(self.edges, seconds)] += 1
        self.total += seconds

    def copy(self) -> "Histogram":
        return Histogram(self.edges, self.counts.copy(), self.total)
