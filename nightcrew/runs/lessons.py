"""The lessons that runs on one repository pass on to later runs."""

from collections.abc import Callable, Iterable

import msgspec

from common.base import files
from common.base.record import Record
from common.domain.mission.relevance import with_lessons
from common.domain.mission.run_spec import Lesson
from common.git.repository import Repository
from nightcrew.host.folder import repository_folder


class _LessonFile(Record, frozen=True):
    lessons: tuple[Lesson, ...] = ()
    # Every lesson ever taken in, so that one that was deleted does not come back from its log.
    seen: tuple[str, ...] = ()


class LessonStore:
    def __init__(self, repository: Repository) -> None:
        self._path = repository_folder(repository) / "lessons.json"

    def lessons(self) -> tuple[Lesson, ...]:
        return self._read().lessons

    def learn(self, lessons: Iterable[Lesson]) -> None:
        def add(stored: _LessonFile) -> _LessonFile:
            new = [lesson for lesson in lessons if lesson.id not in stored.seen]
            return _LessonFile(
                tuple(with_lessons(stored.lessons, new)), (*stored.seen, *(n.id for n in new))
            )

        if lessons := list(lessons):
            self._update(add)

    def forget(self, ids: Iterable[str]) -> None:
        doomed = set(ids)
        self._update(
            lambda b: _LessonFile(tuple(x for x in b.lessons if x.id not in doomed), b.seen)
        )

    def _read(self) -> _LessonFile:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_LessonFile)
        except FileNotFoundError:
            return _LessonFile()

    def _update(self, change: Callable[[_LessonFile], _LessonFile]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with files.lock(self._path.with_suffix(".lock")):
            files.replace_with(self._path, msgspec.json.encode(change(self._read())))
