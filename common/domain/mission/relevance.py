"""How alike two pieces of work are, by their words and their paths."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from common.domain.mission.run_spec import Lesson

MAX_LESSONS = 100
# Two texts that share this much of their words say the same thing.
_SAME = 0.7
_PATHS_COMPARED = 5

_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}|[^\W\x00-\x7f]+")
_PATH = re.compile(r"\S*\w(/\w|\.\w)\S*")


def words_in(text: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _WORD.findall(text))


# For short texts that are compared again and again.
words = lru_cache(maxsize=1024)(words_in)


def overlap(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 0.0


def nearness(some: Sequence[str], others: Sequence[str]) -> float:
    """From 0 for paths with nothing in common, to 3 for the same path."""

    def of(one: str, other: str) -> float:
        (folder, name), (other_folder, other_name) = posixpath.split(one), posixpath.split(other)
        (stem, suffix), (other_stem, other_suffix) = map(posixpath.splitext, (name, other_name))
        near = 1.0 if folder == other_folder else overlap(words(folder), words(other_folder))
        return near + (suffix == other_suffix) + overlap(words(stem), words(other_stem))

    pairs = ((a, b) for a in some[:_PATHS_COMPARED] for b in others[:_PATHS_COMPARED])
    return max((of(*pair) for pair in pairs), default=0.0)


@lru_cache(maxsize=1024)
def _gist(text: str) -> frozenset[str]:
    return words(_PATH.sub(" ", text))


def say_the_same(one: str, other: str) -> bool:
    """Whatever files each of them names."""
    return one == other or overlap(_gist(one), _gist(other)) >= _SAME


def with_lessons(known: Iterable[Lesson], new: Iterable[Lesson]) -> list[Lesson]:
    """Each thing is said once. The oldest give way when there are too many."""
    kept = list(known)
    for lesson in new:
        if not any(say_the_same(lesson.text, other.text) for other in kept):
            kept.append(lesson)
    return kept[-MAX_LESSONS:]
