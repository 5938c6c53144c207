"""Which changes a failure points to. This only orders the search, and blames nobody."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import PurePosixPath

from common.domain.protocol.jobs import Clue
from common.test_runners import Failure
from common.test_runners.evidence import error_in
from judge.gate.baseline import spelling

# The most tests that are probed, and changes that are tried first for each. Any other test that
# still fails is named by the next run of the gate.
MOST_TESTS, MOST_CLUES = 100, 4

_WORD = re.compile(r"""[^\s:"'`()<>\[\]{},;=|\\]+""")
_TEST_AFFIX = re.compile(r"^tests?[_-]?|[_.-]?(tests?|spec)$", re.IGNORECASE)
# These files stand for their folder.
_INDEXES = ("__init__", "index", "mod", "main", "lib")
# A name that more changes than this have in common points to none of them.
_MOST_NAMESAKES = 2


class Changes:
    def __init__(self, paths: Mapping[str, Sequence[str]]) -> None:
        """`paths` are the files that each task's change touches."""
        self._by_name: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        self._by_subject: defaultdict[str, list[str]] = defaultdict(list)
        for task, own in paths.items():
            for path in own:
                self._by_name[path.rpartition("/")[2]].append((path, task))
                self._by_subject[_subject(path)].append(task)

    def named_in(self, text: str) -> list[str]:
        """The last first, since that is where most tracebacks have the failure itself."""
        words = dict.fromkeys(word.rstrip(".") for word in reversed(_WORD.findall(text)))
        return list(dict.fromkeys(chain.from_iterable(map(self._touching, words))))

    def behind(self, failure: Failure) -> tuple[str, ...]:
        """Files in the traceback, then the test's own file, then a file of the same name."""
        test = failure.test
        own = self._touching(test.file)
        inner = (task for task in self.named_in(failure.text) if task not in own)
        names = (_subject(test.file), *map(_plain, re.split(r"::| > |[\[\]/]", test.id)[1:]))
        alike = (self._by_subject.get(name, []) for name in names if name)
        namesakes = (tasks for tasks in alike if len(tasks) <= _MOST_NAMESAKES + len(own))
        return tuple(islice(dict.fromkeys(chain(inner, own, *namesakes)), MOST_CLUES))

    def _touching(self, word: str) -> list[str]:
        """A word may be a path from the root, from above it, or from a folder within."""
        word = word.removeprefix("./")
        same_name = self._by_name.get(word.rpartition("/")[2], [])
        whole = [(path, task) for path, task in same_name if f"/{word}".endswith(f"/{path}")]
        if whole:
            longest = max(len(path) for path, _ in whole)
            return [task for path, task in whole if len(path) == longest]
        partial = [task for path, task in same_name if path.endswith(f"/{word}")]
        return partial if len(partial) <= _MOST_NAMESAKES else []


def clues(changes: Changes, failures: Sequence[Failure], names: Sequence[str]) -> tuple[Clue, ...]:
    """`names` are the failures as the gate's report has them."""
    reported = {spelling(name): name for name in names}
    return tuple(
        Clue(
            each.test,
            changes.behind(each),
            reported.get(spelling(each.test.id)),
            error_in(each.text),
        )
        for each in _of_every_file(failures)
    )


def pointed(changes: Changes, found: Sequence[Clue], output: str) -> tuple[str, ...]:
    """Output that names its failing tests also names many files that have no part in them."""
    ranks = zip_longest(*(clue.tasks for clue in found))
    tasks = tuple(dict.fromkeys(task for rank in ranks for task in rank if task))
    return tasks if found else tuple(changes.named_in(output))


def _of_every_file(failures: Sequence[Failure]) -> Iterator[Failure]:
    by_file: defaultdict[str, list[Failure]] = defaultdict(list)
    for failure in failures:
        by_file[failure.test.file].append(failure)
    in_turn = chain.from_iterable(zip_longest(*by_file.values()))
    return islice(filter(None, in_turn), MOST_TESTS)


def _subject(path: str) -> str:
    """What a file of code and the file of its tests have in common."""
    file = PurePosixPath(path)
    return _plain(file.parent.name if file.stem in _INDEXES and file.parent.name else file.stem)


def _plain(name: str) -> str:
    return _TEST_AFFIX.sub("", name).lower()
