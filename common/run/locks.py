"""Keeps tasks whose paths overlap from being in flight together."""

from collections import defaultdict, deque
from collections.abc import Iterator

from common.scope import folders_above


class PathLocks:
    def __init__(self) -> None:
        self._held: set[str] = set()
        self._held_below: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._by_task: dict[str, tuple[str, ...]] = {}
        self._waiting: defaultdict[str, deque[str]] = defaultdict(deque)

    def acquire(self, task: str, paths: tuple[str, ...]) -> bool:
        """Take all of `paths`, or none and wait in line for one that is in the way."""
        for path in paths:
            above = (p for p in (path, *folders_above(path)) if p in self._held)
            obstacle = next(above, None) or next(iter(self._held_below.get(path, ())), None)
            if obstacle:
                self._waiting[obstacle].append(task)
                return False
        self._by_task[task] = paths
        for path in paths:
            self._held.add(path)
            for folder in folders_above(path):
                self._held_below[folder][path] = None
        return True

    def release(self, task: str) -> tuple[str, ...]:
        paths = self._by_task.pop(task, ())
        for path in paths:
            self._held.discard(path)
            for folder in folders_above(path):
                self._held_below[folder].pop(path, None)
        return paths

    def next_in_line(self, paths: tuple[str, ...]) -> Iterator[str]:
        """Tasks that waited for `paths`. A line stops moving once its path is taken again."""
        for path in paths:
            line = self._waiting.get(path)
            while line and path not in self._held:
                yield line.popleft()

    def wanted(self, paths: tuple[str, ...]) -> bool:
        return any(self._waiting.get(path) for path in paths)

    def forget_lines(self) -> None:
        self._waiting.clear()
