"""Finds a change that deletes, skips or empties tests.

This reads text and runs nothing, so it works for any gate, and catches what is plain to see.
A JUnit report from the gate (`judge.junit`) catches what is not.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from common.base.text import some
from common.test_sources.revision import Revision
from common.test_sources.source_tests import SourceTest, SourceTests, python, survey

_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|rs|go|java|kt|cs|rb)$")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|__tests__|specs?)/")
# The names by which test runners collect files.
_COLLECTED = re.compile(
    r"(^|/)test[^/]*$|[._-](test|spec)s?\.\w+$|(Tests?|IT)\.\w+$|\.rs$|(__tests__|test)/.*[jt]sx?$"
)


def holds_tests(path: str) -> bool:
    named = _COLLECTED.search(path) or _TEST_FOLDER.search(path) or path.endswith("conftest.py")
    return bool(named and _SOURCE.search(path))


def same_name(test: str) -> str:
    """`testFoo` and `test_foo` are one test."""
    return test.replace("_", "").lower()


def deleted(revisions: Iterable[Revision]) -> list[str]:
    """The names of the tests that each file had, and has no more."""
    names = Counter[str]()
    for old, new in map(_surveys, revisions):
        names += Counter(c.name for c in old.cases) - Counter(c.name for c in new.cases)
    return list(names.elements())


def weakening(revisions: Iterable[Revision], obsolete: Iterable[str] = ()) -> str | None:
    """How the change weakens the tests, if it does.

    Moving or renaming a test is no loss, and nor is deleting one that is named in `obsolete`.
    """
    before = defaultdict[str, list[SourceTest]](list)
    after = defaultdict[str, list[SourceTest]](list)
    new_tables, skipping = 0, []
    for revision in revisions:
        (path, old_text, _), (old, new) = revision, _surveys(revision)
        collected = old_text or _COLLECTED.search(path)
        for cases, side in ((old.cases, before), (new.cases if collected else [], after)):
            for case in cases:
                side[same_name(case.name)].append(case)
        new_tables += new.tables - old.tables
        # In a file of new tests, a skip hides nothing that passed.
        if new.skips > old.skips and (old_text or not new.cases):
            skipping.append(path)

    gone = [case for name, cases in before.items() for case in cases[len(after.get(name, ())) :]]
    arrived = [case for name, cases in after.items() for case in cases[len(before.get(name, ())) :]]
    kept = [pair for name in before for pair in zip(before[name], after[name], strict=False)]
    skipping += [new.name for old, new in kept if new.skips and not old.skips]
    if skipping:
        return f"skipped tests: {some(skipping)}"
    # A test that now calls something new may have moved its assertions there.
    if emptied := [n.name for o, n in kept if o.verifies and not n.verifies and n.calls <= o.calls]:
        return f"emptied tests: {some(emptied)}"
    lost = list((Counter(c.name for c in gone if not c.skips) - Counter(obsolete)).elements())
    replacements = [case for case in arrived if (case.verifies or case.calls) and not case.skips]
    if len(lost) > len(replacements) and new_tables <= 0:
        return f"deleted tests: {some(lost)}"
    return None


def _surveys(revision: Revision) -> tuple[SourceTests, SourceTests]:
    """Both sides are read the same way, also when the old one is Python 2."""
    path, old, new = revision
    parse = path.endswith(".py") and bool(python(old) and python(new))
    return survey(path, old, parse=parse), survey(path, new, parse=parse)
