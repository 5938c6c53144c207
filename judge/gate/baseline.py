"""What a tree that passed holds the trees after it to, and how a report is compared with that."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from common.base.record import Record
from common.domain.mission.task import FailedTest
from common.test_sources.weakening import holds_tests, same_name
from judge.gate.junit import JunitCase

_FRAME = re.compile(r"(?<![\w./-])([\w./-]+\.\w+):\d+")
_SEPARATORS = re.compile(r"\.py\b|[\s\x00-\x1f\u203a\ufffd>:/.?]+")


class Baseline(Record, frozen=True):
    """Tests by their names, which read `class::name`. A name is here once for each test."""

    passing: tuple[str, ...] = ()
    # With `judge.known_failures`: the tests that have always failed, and the gate's exit code.
    known: tuple[str, ...] = ()
    code: int = 0
    # For each of `known`, what tells it from other tests of its name.
    places: tuple[str, ...] = ()

    @staticmethod
    def of(report: Sequence[JunitCase], code: int) -> "Baseline":
        failed = [case for case in report if case.outcome == "failed"]
        passing = tuple(case.name for case in report if case.outcome == "passed")
        return Baseline(passing, tuple(c.name for c in failed), code, tuple(map(_place, failed)))

    def without(self, deleted: Sequence[str]) -> "Baseline":
        """`deleted` are tests as their source names them. A report puts their suites first."""
        titles = [spelling(name) for name in deleted]

        def is_deleted(name: str) -> bool:
            spelled = spelling(name.partition("[")[0])
            return any(spelled[-len(title) :] == title for title in titles)

        kept = (name for name in self.passing if not is_deleted(name))
        return replace(self, passing=tuple(kept)) if deleted else self

    def new_failures(self, report: Sequence[JunitCase]) -> list[JunitCase]:
        shared = _repeated([case.name for case in report]) | _repeated(self.passing + self.known)
        by_name, by_place = Counter(self.known), Counter(zip(self.known, self.places, strict=False))
        new = []
        for case in (case for case in report if case.outcome == "failed"):
            if case.name in shared and self.places:
                by_place[case.name, _place(case)] -= 1
                left = by_place[case.name, _place(case)]
            else:
                by_name[case.name] -= 1
                left = by_name[case.name]
            if left < 0:
                new.append(case)
        return new

    def lost(self, report: Sequence[JunitCase], relax: tuple[str, ...]) -> list[str]:
        """Tests that passed and now do not.

        One is kept if a test of its name has appeared: in another file or class, with its words
        joined in another style, or with other parameters.
        """
        before = Counter(self.passing)
        now = Counter(case.name for case in report if case.outcome == "passed")
        arrived = Counter(map(_bare, (now - before).elements()))
        missing = []
        for name in (before - now).elements():
            if not any(_names(pattern, name) for pattern in relax):
                arrived[_bare(name)] -= 1
                if arrived[_bare(name)] < 0:
                    missing.append(name)
        return missing


def labels(cases: Sequence[JunitCase], report: Sequence[JunitCase]) -> list[str]:
    """The tests' names, with their places where a name alone would not say which is meant."""
    shared = _repeated([case.name for case in report])
    return [f"{case.name} ({_place(case)})" if case.name in shared else case.name for case in cases]


def is_among(test: FailedTest, known: Sequence[JunitCase], new: Sequence[JunitCase]) -> bool:
    """Whether a runner's id fits one of `known` better than it fits any of `new`.

    Each reporter spells a test in its own way, but all of them end with the test's own title.
    """
    spelled, words = spelling(test.id), set(spelling(f"{test.file} {test.id}"))

    def fit(case: JunitCase) -> tuple[int, int]:
        title = spelling(case.name.partition("::")[2])
        if not title or spelled[-len(title) :] != title:
            return 0, 0
        return len(title), len(words.intersection(spelling(f"{case.name} {_place(case)}")))

    return max(map(fit, known), default=(0, 0)) > max(map(fit, new), default=(0, 0))


def spelling(text: str) -> tuple[str, ...]:
    """A test's name without the punctuation in which runners and their reports differ."""
    return tuple(_SEPARATORS.sub(" ", text).split())


def _repeated(names: Sequence[str]) -> set[str]:
    return {name for name, times in Counter(names).items() if times > 1}


def _place(case: JunitCase) -> str:
    """Of a failure. Jest orders its suites by chance, and may name a file only in a traceback."""
    frames = (path for path in _FRAME.findall(case.text) if "node_modules/" not in path)
    file = case.file or next(filter(holds_tests, frames), "")
    # A sandbox may show the worktree at any path.
    file = file.rpartition("/")[2] if file.startswith("/") else file
    number = f"number {case.number}" if case.number > 1 else ""
    return ", ".join(filter(None, (case.suite, file or case.source, number)))


def _bare(test: str) -> str:
    return same_name(test.partition("[")[0].rpartition("::")[2])


def _names(pattern: str, test: str) -> bool:
    """By the test's name, or by its file's path, which most runners make its class's name."""
    module = pattern.lstrip("/").removesuffix(".py").replace("/", ".")
    wanted = (pattern, f"*::{pattern}", f"{pattern}::*", f"{module}::*", f"{module}.*")
    return any(fnmatch.fnmatchcase(test.partition("[")[0], form) for form in wanted)
