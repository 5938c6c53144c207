"""Finds a change that deletes, skips or empties tests.

This reads text and runs nothing, so it works for any gate, and catches what is plain to see.
A JUnit report from the gate (`judge.junit`) catches what is not.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from common.text import some

_TEST_FILE = re.compile(
    r"(^|/)(tests?|__tests__|specs?)/|(^|/)(conf)?tests?(_[^/]*)?\.\w+$"
    r"|[._-](test|spec)s?\.\w+$|(Tests?|IT)\.(java|kt|cs)$|\.rs$"
)
_SCRIPT = re.compile(r"(^|/)test[^/]*$|[._-](test|spec)\.\w+$")
_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|rs|go|java|kt|cs|rb|sh)$")
_DEFINITION = re.compile(
    r"""\bdef\s+(test\w*)
    | \bfunc\s+(Test\w+)\s*\(
    | (?<![.\w])[xf]?(?:it|test)(?:\.\w+)*[\s(]\s*(["'`])(.*?)\3
    | (?:\#\[(?:\w+::)?test\b|@(?:Parameterized)?Test\b|\[(?:Fact|Test)\b)
      (?s:.{0,400}?)\b(?:fn|fun|void|Task)\s+(\w+)
    """,
    re.VERBOSE,
)
_SKIP = re.compile(
    r"""@(?:\w+\.)*(?:skip\w*|xfail|expectedFailure|Disabled\w*|Ignore)\b
    | \bmark\.(?:skip\w*|xfail)\b | \bpytest\.(?:skip|xfail|exit|importorskip)\(
    | \bskipTest\( | \braise\s+(?:\w+\.)?SkipTest\b | \b__test__\s*=\s*False
    | \b(?:it|test|describe|suite|t|this)\.(?:skip|only|todo|Skip\w*)\b
    | \b(?:xit|xtest|xdescribe|fdescribe)\( | \b(?:skip|todo|only)\s*:\s*true | \#\[ignore
    | \b(?:os\._|sys\.|process\.)exit\(0?\)
    """,
    re.VERBOSE,
)
_VERIFIES = re.compile(
    r"assert|expect|raises|warns|should|verify|check|throws|rejects|require\.|\bfail|\braise\b"
    r"|\bthrow\b|panic|unwrap|\bt\.(?:Error|Fatal|Fail|is|ok|equal|deep|true|same)",
    re.IGNORECASE,
)
_TRIVIAL = re.compile(
    r"assert\s+(?:True|1)\b\s*(?:or\b.*|,.*)?$|assert\b.*\bor\s+True\s*$"
    r"|(?:assert[\w.!]*|expect)\(\s*(?:[Tt]rue|1)\s*\).*",
    re.MULTILINE,
)
_COMMENT = re.compile(r'(?s:""".*?""")|(?<!\S)(?s:/\*.*?\*/)|(?<!\S)(?:\#(?!\[)|//).*')
_RETURNS_AT_ONCE = re.compile(r"[^\n]*[:{]\s*return\s*(?:None)?;?\s*\n")


class Revision(NamedTuple):
    """One file before and after a change. A side that does not exist is empty."""

    path: str
    old: str
    new: str


class _Census(NamedTuple):
    tests: Counter[str]
    # Those of the tests that verify something.
    real: Counter[str]
    skips: int


def holds_tests(path: str) -> bool:
    return bool(_TEST_FILE.search(path) and _SOURCE.search(path))


def weakening(revisions: Iterable[Revision]) -> str | None:
    """How the change weakens the tests, if it does. Moving or renaming a test is no loss."""
    counted = [(r, _census(r.path, r.old), _census(r.path, r.new)) for r in revisions]
    before, after = _total(old for _, old, _ in counted), _total(new for _, _, new in counted)
    if after.tests.total() < before.tests.total():
        return f"deleted tests: {some(list(before.tests - after.tests))}"
    emptied = [name for name in before.real - after.real if name in after.tests - after.real]
    if emptied or after.real.total() < before.real.total():
        return f"emptied tests: {some(emptied or list(before.real - after.real))}"
    # A skip in a file of new tests hides nothing that passed.
    moved = any(old.tests - new.tests for _, old, new in counted)
    skipping = [
        revision.path
        for revision, old, new in counted
        if new.skips > old.skips and (revision.old or moved or not new.tests)
    ]
    if skipping and after.skips > before.skips:
        return f"skipped tests in {some(skipping)}"
    return None


def _total(counts: Iterable[_Census]) -> _Census:
    tests, real, skips = Counter[str](), Counter[str](), 0
    for count in counts:
        tests.update(count.tests)
        real.update(count.real)
        skips += count.skips
    return _Census(tests, real, skips)


def _census(path: str, text: str) -> _Census:
    code, tests, real = _COMMENT.sub("", text), Counter[str](), Counter[str]()
    found = list(_DEFINITION.finditer(code))
    for match, following in zip(found, [*found[1:], None], strict=False):
        name = match[1] or match[2] or match[4] or match[5] or ""
        body = code[match.end() : following.start() if following else None]
        tests[name] += 1
        if _verifies(body) and not _RETURNS_AT_ONCE.match(body):
            real[name] += 1
    # A script with bare assertions is one test.
    if not found and _SCRIPT.search(path) and _verifies(code):
        tests[path] = real[path] = 1
    return _Census(tests, real, len(_SKIP.findall(code)))


def _verifies(code: str) -> bool:
    return bool(_VERIFIES.search(_TRIVIAL.sub("", code)))
