"""Reads the gate's JUnit XML, and holds it to what passed before."""

import fnmatch
import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from common.mission import JudgeSpec
from common.record import Record
from common.runners import Site
from common.task import FailedTest
from common.text import one_line
from judge.weakening import same_name

MAX_REPORT_BYTES = 64_000_000

_OPTION = re.compile(r"""--junit-?xml[= ]["']?([\w.][\w./-]*)(?=["'\s;&|)]|$)""")
_CHANGE_OF_FOLDER = re.compile(r"\bcd +([\w./-]+) *(?:&&|;|\n)")
_GAVE_UP = re.compile(r"--bail\b|stopping after \d+ failure|Interrupted: \d+ error")
# XML cannot hold these, even as references, but runners copy them from a test's title or output.
_NOT_XML = re.compile(
    rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]"
    rb"|&#(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?:[0-8bcef]|1[\da-f]));",
    re.IGNORECASE,
)


class Case(NamedTuple):
    """One `testcase` element."""

    # `class::name`, which need not be unique.
    name: str
    # The names of the suites around it, outermost first.
    suite: str
    outcome: Literal["passed", "failed", "skipped"]
    file: str
    text: str
    # The report that it is in, from the repository's root.
    source: str


class Report(Record, frozen=True):
    """Tests by their names, which read `class::name`."""

    passed: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()


def report_pattern(judge: JudgeSpec) -> str | None:
    option = _OPTION.search(judge.gate)
    folders = _CHANGE_OF_FOLDER.findall(judge.gate[: option.start()]) if option else []
    named = os.path.normpath(os.path.join(*folders, option[1])) if option else None
    return judge.junit or (named if named and named.split("/")[0] not in ("", ".", "..") else None)


def report_files(root: Path, pattern: str) -> list[Path]:
    """A command chose what is there, so a link must not lead the host anywhere else."""
    inside = root.resolve()
    found = sorted(inside.glob(pattern))
    return [p for p in found if Path(os.path.realpath(p)).is_relative_to(inside) and p.is_file()]


def remove(root: Path, pattern: str | None) -> None:
    """A report that is there before a command runs is not that command's."""
    for planted in report_files(root, pattern) if pattern else ():
        planted.unlink()


def gave_up(text: str) -> bool:
    """Whether a command, or its output, shows that it stops before its last test."""
    return bool(_GAVE_UP.search(text))


def cases(root: Path, pattern: str) -> list[Case] | None:
    """None if there is no report, or one that cannot be read."""
    paths = report_files(root, pattern)
    if not paths or sum(path.stat().st_size for path in paths) > MAX_REPORT_BYTES:
        return None
    try:
        return [case for path in paths for case in _cases_in(path, root.resolve())]
    except (ElementTree.ParseError, LookupError, ValueError):
        return None


def _cases_in(path: Path, root: Path) -> Iterator[Case]:
    suites: list[str] = []
    source = str(path.relative_to(root))
    data = io.BytesIO(_NOT_XML.sub(b"?", path.read_bytes()))
    for event, element in ElementTree.iterparse(data, ("start", "end")):
        if element.tag == "testsuite" and event == "start":
            suites.append(element.get("name", ""))
        elif element.tag == "testsuite":
            suites.pop()
        elif element.tag == "testcase" and event == "end":
            name = one_line(f"{element.get('classname', '')}::{element.get('name', '')}", 500)
            problems = [child for child in element if child.tag in ("failure", "error")]
            skipped = element.find("skipped")
            outcome: Literal["passed", "failed", "skipped"] = "passed"
            # Node's runner expects a `todo` to fail, and reports both.
            if problems and (skipped is None or skipped.get("type") != "todo"):
                outcome = "failed"
            elif skipped is not None:
                outcome = "skipped"
            text = "\n".join(child.text or child.get("message", "") for child in problems)
            suite = one_line(" > ".join(suites), 300)
            yield Case(name, suite, outcome, element.get("file", ""), text.strip(), source)
            element.clear()


def pytest_id(case: Case, site: Site) -> FailedTest | None:
    """pytest makes one dotted name of a test's file and classes."""
    owner, _, name = case.name.partition("::")
    parts = (owner or name).split(".")
    for length in range(len(parts), 0, -1):
        path = "/".join(parts[:length]) + ".py"
        if site.has(site.file(path)):
            inner = [*parts[length:], name] if owner else []
            return FailedTest("::".join([path, *inner]), site.file(path))
    return None


def read(root: Path, pattern: str) -> Report | None:
    found = cases(root, pattern)
    if found is None:
        return None
    failed = dict.fromkeys(case.name for case in found if case.outcome == "failed")
    passed = dict.fromkeys(case.name for case in found if case.outcome == "passed")
    return Report(tuple(name for name in passed if name not in failed), tuple(failed))


def lost(before: tuple[str, ...], now: Report, relax: tuple[str, ...]) -> list[str]:
    """Tests that passed and now do not run.

    One is kept if a test of its name has appeared: in another file or class, with its words
    joined in another style, or with other parameters.
    """
    ran = {*now.passed, *now.failed}
    arrived = Counter(map(_bare, set(now.passed).difference(before)))
    missing = []
    for name in before:
        if name not in ran and not any(_names(pattern, name) for pattern in relax):
            arrived[_bare(name)] -= 1
            if arrived[_bare(name)] < 0:
                missing.append(name)
    return missing


def _bare(test: str) -> str:
    return same_name(test.partition("[")[0].rpartition("::")[2])


def _names(pattern: str, test: str) -> bool:
    """By the test's name, or by its file's path, which most runners make its class's name."""
    module = pattern.lstrip("/").removesuffix(".py").replace("/", ".")
    wanted = (pattern, f"*::{pattern}", f"{pattern}::*", f"{module}::*", f"{module}.*")
    return any(fnmatch.fnmatchcase(test.partition("[")[0], form) for form in wanted)
