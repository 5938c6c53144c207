"""Simulated time, and processes that are generators which yield how long they sleep."""

from collections.abc import Callable, Generator
from heapq import heappop, heappush
from itertools import count
from typing import Any, TypeVar

T = TypeVar("T")
Steps = Generator[float, None, T]


class Violation(Exception):
    def __init__(self, invariant: str, detail: object) -> None:
        super().__init__(f"{invariant}: {detail}")
        self.invariant = invariant


def require(holds: object, invariant: str, detail: object = "") -> None:
    if not holds:
        raise Violation(invariant, detail)


class Kernel:
    def __init__(self) -> None:
        self.now = 0.0
        # How far the hosts' clocks are from true time.
        self.skew = 1_000_000.0
        self._agenda: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._order = count()

    @property
    def clock(self) -> float:
        return self.now + self.skew

    def later(self, delay: float, action: Callable[..., object], *arguments: Any) -> None:
        heappush(self._agenda, (self.now + delay, next(self._order), action, arguments))

    def step(self) -> None:
        self.now, _, action, arguments = heappop(self._agenda)
        action(*arguments)


class Process:
    def __init__(self, kernel: Kernel, steps: Steps[None]) -> None:
        self.alive = True
        # Whether `stir` cuts its present sleep short.
        self.listening = False
        self._kernel, self._steps, self._sleep = kernel, steps, 0
        kernel.later(0.0, self._resume, 0)

    def stir(self, delay: float = 0.0) -> None:
        if self.listening:
            self.listening = False
            self._kernel.later(delay, self._resume, self._sleep)

    def _resume(self, sleep: int) -> None:
        if not self.alive or sleep != self._sleep:
            return
        self._sleep += 1
        self.listening = False
        delay = next(self._steps, None)
        if delay is None:
            self.alive = False
        else:
            self._kernel.later(delay, self._resume, self._sleep)
