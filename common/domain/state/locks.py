"""Keeps tasks whose paths overlap from being in flight together."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from common.domain.mission.scope import folders_above


class PathLocks:
    def __init__(self) -> None:
        self._held: set[str] = set()
        self._held_below: Counter[str] = Counter()
        self._by_task: dict[str, tuple[str, ...]] = {}
        # Tasks wait for a path to be released, or for all that is held in a folder to be. The
        # second kind of line saves waking them once for every file in the folder.
        self._for_path: defaultdict[str, deque[str]] = defaultdict(deque)
        self._for_folder: defaultdict[str, deque[str]] = defaultdict(deque)

    def acquire(self, task: str, paths: tuple[str, ...]) -> bool:
        """Take all of `paths`, or none and wait in line for one that is in the way."""
        for path in paths:
            if obstacle := next((p for p in _with_folders(path) if p in self._held), None):
                self._for_path[obstacle].append(task)
                return False
            if self._held_below[path]:
                self._for_folder[path].append(task)
                return False
        self._by_task[task] = paths
        for path in paths:
            self._held.add(path)
            for folder in folders_above(path):
                self._held_below[folder] += 1
        return True

    def release(self, task: str) -> tuple[str, ...]:
        paths = self._by_task.pop(task, ())
        for path in paths:
            self._held.discard(path)
            for folder in folders_above(path):
                self._held_below[folder] -= 1
        return paths

    def next_in_line(self, paths: tuple[str, ...]) -> Iterator[str]:
        """Tasks that waited for `paths`. A line stops moving once its path is taken again."""
        for path in paths:
            line = self._for_path.get(path)
            while line and path not in self._held:
                yield line.popleft()
            for folder in _with_folders(path):
                line = self._for_folder.get(folder)
                while line and folder not in self._held and not self._held_below[folder]:
                    yield line.popleft()

    def wanted(self, paths: tuple[str, ...]) -> bool:
        return any(
            self._for_path.get(path) or any(map(self._for_folder.get, _with_folders(path)))
            for path in paths
        )

    def forget_lines(self) -> None:
        self._for_path.clear()
        self._for_folder.clear()


def _with_folders(path: str) -> tuple[str, ...]:
    return path, *folders_above(path)
