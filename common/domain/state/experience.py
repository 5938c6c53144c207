"""What a run's tasks have met with so far, kept so that a lookup costs the same in any run."""

import posixpath
from collections import deque
from collections.abc import Iterator

from common.domain.mission.relevance import say_the_same
from common.domain.mission.task import Rejection, Task
from common.domain.state.task_table import TaskRow

_PER_FOLDER, _LATEST, _REFUSALS = 4, 12, 32


class Experience:
    def __init__(self) -> None:
        self._by_folder: dict[str, tuple[str, ...]] = {}
        self._latest = deque[str](maxlen=_LATEST)
        # A command's many changes would crowd out the few that took a model.
        self._after_setbacks = deque[str](maxlen=_LATEST)
        self.refusals = deque[tuple[Task, str]](maxlen=_REFUSALS)

    def note_accepted(self, row: TaskRow) -> None:
        folder = _folder(row.task)
        self._by_folder[folder] = (*self._by_folder.get(folder, ()), row.id)[-_PER_FOLDER:]
        (self._after_setbacks if row.setbacks else self._latest).append(row.id)

    def note_refused(self, task: Task, rejection: Rejection) -> None:
        if not any(say_the_same(rejection.reason, known) for _, known in self.refusals):
            self.refusals.append((task, rejection.reason))

    def accepted_near(self, task: Task) -> Iterator[str]:
        """The ids of tasks. The gate may have refused some of them since."""
        near = (*self._by_folder.get(_folder(task), ()), *self._after_setbacks, *self._latest)
        return iter(dict.fromkeys(near))


def _folder(task: Task) -> str:
    return posixpath.dirname(task.paths[0]) if task.paths else ""
