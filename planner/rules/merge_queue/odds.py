"""The arithmetic of the search: how many changes to try at once, and how many failures to trust."""

import math
from collections.abc import Iterable

# The chance of blaming an innocent change, once its test is known to be flaky.
FALSE_BLAME = 0.001

# Shares of bad changes that are weighed against each other, in equal steps of their logarithm.
_RATES = tuple(0.9 * 0.7**step for step in range(26))


class FailureRate:
    """What is known about the share of bad changes in a batch."""

    def __init__(self, good: int, bad: int, failing: Iterable[int], bias: float) -> None:
        """`failing` are the sizes of groups that hold a bad change. `bias` favours high shares."""
        sizes = list(failing)
        logs = [
            (bad + bias) * math.log(rate)
            + good * math.log1p(-rate)
            + sum(math.log(1 - (1 - rate) ** size) for size in sizes)
            for rate in _RATES
        ]
        most = max(logs)
        likely = [
            (r, math.exp(v - most)) for r, v in zip(_RATES, logs, strict=True) if v > most - 7
        ]
        total = sum(weight for _, weight in likely)
        self._weights = [(1 - rate, weight / total) for rate, weight in likely]

    def passing(self, size: int, among: int | None = None) -> float:
        """The chance that so many changes pass, taken from a failing group of `among` if given."""
        if among is None:
            return sum(weight * good**size for good, weight in self._weights)
        return sum(
            weight * (good**size - good**among) / (1 - good**among)
            for good, weight in self._weights
        )

    def even_size(self, most: int, among: int | None = None) -> int:
        """The size that is nearest to passing half of the time, and so tells the most."""
        low, high = 1, most
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if self.passing(middle, among) > 0.5 else (low, middle)
        return min((high, low), key=lambda size: abs(self.passing(size, among) - 0.5))


def failures_needed(flakes: int, passes: int) -> int:
    """How often a tree must fail, with no pass, for a symptom that has flaked so many times."""
    if not flakes:
        return 2
    # Each further failure makes a high rate of flakes likelier. With few runs that would go on
    # for dozens, so the rate is taken to be no more than its estimate, or a half.
    runs = flakes + passes + 2
    most = min(0.75, max(0.5, (flakes + 1) / runs))
    chance, needed = 1.0, 0
    while chance >= FALSE_BLAME:
        chance *= min(most, (flakes + 1 + needed) / (runs + needed))
        needed += 1
    # The first failure is what drew the suspicion, so it proves nothing.
    return needed + 1


def fails_more_often(failures: int, runs: int, passes_without: int) -> bool:
    """Whether it is no accident that all failures came with a change, by Fisher's exact test."""
    return math.comb(runs, failures) / math.comb(runs + passes_without, failures) < FALSE_BLAME
