"""How sure a count of errors lets one be."""

import math

_Z = 1.959964  # 95%, two-sided


def wilson(hits: int, trials: int) -> tuple[float, float] | None:
    """Wilson's score interval, which stays honest for few trials and for rates near 0 or 1."""
    if not trials:
        return None
    centre = hits + _Z**2 / 2
    spread = _Z * math.sqrt(hits * (trials - hits) / trials + _Z**2 / 4)
    scale = trials + _Z**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def mcnemar(one: int, other: int) -> float:
    """The exact two-sided p-value, from the cases that only the one or only the other got right."""
    tail = sum(math.comb(one + other, k) for k in range(min(one, other) + 1))
    return min(1.0, 2 * tail / (1 << (one + other)))
