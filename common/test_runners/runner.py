"""What nightcrew needs of a test runner, and what it learns from one's output."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from common.domain.mission.task import FailedTest

Read = Callable[[str], str]


class Failure(NamedTuple):
    test: FailedTest
    # The test's own words and traceback.
    text: str


@dataclass
class Results:
    """By test id. The id of a file, a package or a class fails only if that cannot be loaded."""

    failures: dict[str, Failure] = field(default_factory=dict)
    passed: set[str] = field(default_factory=set)
    # Skipped, or said not to exist.
    absent: set[str] = field(default_factory=set)

    def fail(self, name: str, file: str, text: str) -> None:
        """A test can fail in several parts, and a runner can print one failure twice."""
        text = text.strip("\n").rstrip()
        if earlier := self.failures.get(name):
            file = earlier.test.file or file
            text = earlier.text if text in earlier.text else f"{earlier.text}\n{text}".lstrip("\n")
        self.failures[name] = Failure(FailedTest(name, file), text)

    def include(self, other: "Results") -> None:
        self.failures |= other.failures
        self.passed |= other.passed
        self.absent |= other.absent


class RunnerContext(NamedTuple):
    """Where a runner ran. With no `root`, paths stay as they were printed."""

    root: Path | None = None
    folder: str = ""

    def has(self, path: str) -> bool:
        inside = bool(path) and not os.path.isabs(path) and ".." not in path.split("/")
        return inside and self.root is not None and os.path.exists(self.root / path)

    def file(self, printed: str) -> str:
        """From the repository's root. A sandbox may show the worktree at any absolute path."""
        if not os.path.isabs(printed):
            return os.path.normpath(os.path.join(self.folder, printed))
        parts = printed.split("/")
        endings = ("/".join(parts[start:]) for start in range(1, len(parts)))
        return next(filter(self.has, endings), printed)

    def argument(self, file: str) -> str:
        """A file from the repository's root, as the runner is given it."""
        return os.path.join(".", os.path.relpath(f"/{file}", f"/{self.folder}"))


class Runner(ABC):
    name: ClassVar[str]
    # Matches the words of a command, from the program's name to its last fixed word.
    program: ClassVar[str]
    # Matches the files of the tests that it runs.
    files: ClassVar[str]
    # Output with none of these has no results, and megabytes of it need not be read.
    signs: ClassVar[tuple[str, ...]]
    # Matches output that shows that tests had begun to run.
    began: ClassVar[str]
    # Whether a test cannot exist without `FailedTest.file`.
    needs_file: ClassVar[bool] = True
    # A file that a probe's arguments name: its variable, its name and its text.
    note: ClassVar[tuple[str, str, str] | None] = None

    @abstractmethod
    def options(self, arguments: Sequence[str], read: Read) -> list[str] | None:
        """Those of the gate's arguments that a probe keeps, or None if it cannot be probed.

        Arguments are shell words, still quoted. `read` gives a file in the runner's folder.
        """

    @abstractmethod
    def select(
        self, options: Sequence[str], tests: Sequence[FailedTest], context: RunnerContext
    ) -> list[str]:
        """The shell words that run these tests, and make `read` list those that pass."""

    @abstractmethod
    def read(self, output: str, context: RunnerContext) -> Results:
        """`output` has no colours. Another program's output gives no results."""


def blocks(heading: str, text: str, end: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each line that matches `heading`, with the text up to the next one or to `end`."""
    found = list(re.finditer(heading, text, re.MULTILINE))
    ending = re.compile(end, re.MULTILINE)
    for match, following in zip(found, [*found[1:], None], strict=False):
        stop = following.start() if following else len(text)
        early = ending.search(text, match.end(), stop)
        yield match, text[match.end() : early.start() if early else stop]
