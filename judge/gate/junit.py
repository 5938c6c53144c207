"""Reads the gate's JUnit XML, as the runner that wrote it means it."""

import io
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from common.base.text import one_line, uncoloured
from common.domain.mission.mission import JudgeSpec
from common.domain.mission.task import FailedTest
from common.test_runners import RunnerContext

MAX_REPORT_BYTES = 64_000_000

_OPTION = re.compile(r"""--junit-?xml[= ]["']?([\w.][\w./-]*)(?=["'\s;&|)]|$)""")
_CHANGE_OF_FOLDER = re.compile(r"\bcd +([\w./-]+) *(?:&&|;|\n)")
_GAVE_UP = re.compile(r"--bail\b|stopping after \d+ failure|Interrupted: \d+ error")
_RETRIED = re.compile(r"^DONE \d+ runs, ", re.MULTILINE)
# XML cannot hold these, even as references, but runners copy them from a test's title or output.
_NOT_XML = re.compile(
    rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]"
    rb"|&#(?:0*(?:[0-8]|1[124-9]|2\d|3[01])|x0*(?:[0-8bcef]|1[\da-f]));",
    re.IGNORECASE,
)


CaseResult = Literal["passed", "failed", "skipped"]


class JunitCase(NamedTuple):
    """One test, however many times it was tried."""

    # `class::name`, which need not be unique.
    name: str
    # The names of the suites around it, outermost first.
    suite: str
    outcome: CaseResult
    file: str
    text: str
    # The report that it is in, from the repository's root.
    source: str
    # Counts the tests of its name in its suite, from 1.
    number: int


@dataclass
class _Suite:
    name: str
    # Where a name can mean only one test, a second element with that name is a rerun.
    runner: Literal["pytest", "go"] | None = None
    seen: dict[tuple[str, str], list[int]] = field(default_factory=dict)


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


def cases(root: Path, pattern: str, output: str) -> list[JunitCase] | None:
    """None if there is no report, or one that cannot be read. `output` is the command's."""
    paths = report_files(root, pattern)
    if not paths or sum(path.stat().st_size for path in paths) > MAX_REPORT_BYTES:
        return None
    retried = bool(_RETRIED.search(uncoloured(output)))
    try:
        reports = ((path.read_bytes(), str(path.relative_to(root.resolve()))) for path in paths)
        return [case for data, source in reports for case in parse(data, source, retried=retried)]
    except (ElementTree.ParseError, LookupError, ValueError):
        return None


def parse(report: bytes, source: str, *, retried: bool = False) -> list[JunitCase]:
    found: list[JunitCase] = []
    suites = [_Suite("")]
    data = io.BytesIO(_NOT_XML.sub(b"?", report))
    for event, element in ElementTree.iterparse(data, ("start", "end")):
        suite, title = suites[-1], element.get("name", "")
        if element.tag == "testsuite" and event == "start":
            name = one_line(f"{suite.name} > {title}" if suite.name else title, 300)
            suites.append(_Suite(name, "pytest" if title == "pytest" else None))
        elif element.tag == "testsuite":
            suites.pop()
        elif element.tag == "property" and title == "go.version":
            suite.runner = "go"
        elif element.tag == "testcase" and event == "end":
            key = element.get("classname", ""), title
            earlier, (outcome, text) = suite.seen.setdefault(key, []), _outcome(element)
            name, file = one_line("::".join(key), 500), element.get("file", "")
            case = JunitCase(name, suite.name, outcome, file, text, source, len(earlier) + 1)
            if not (earlier and suite.runner):
                earlier.append(len(found))
                found.append(case)
            elif outcome == ("passed" if suite.runner == "go" and retried else "failed"):
                # gotestsum retries until a test passes. Anywhere else, one failure is enough.
                found[earlier[0]] = case._replace(number=1)
            element.clear()
    return found


def _outcome(case: ElementTree.Element) -> tuple[CaseResult, str]:
    """Maven's `flakyFailure` and `flakyError` are earlier tries of a test that then passed."""
    problems = [child for child in case if child.tag in ("failure", "error")]
    skipped = case.find("skipped")
    # Node's runner expects a `todo` to fail, and reports it both as skipped and as failed.
    if problems and (skipped is None or skipped.get("type") != "todo"):
        return "failed", "\n".join(p.text or p.get("message", "") for p in problems).strip()
    return "passed" if skipped is None else "skipped", ""


def pytest_id(case: JunitCase, context: RunnerContext) -> FailedTest | None:
    """pytest makes one dotted name of a test's file and classes."""
    owner, _, name = case.name.partition("::")
    parts = (owner or name).split(".")
    for length in range(len(parts), 0, -1):
        path = "/".join(parts[:length]) + ".py"
        if context.has(context.file(path)):
            inner = [*parts[length:], name] if owner else []
            return FailedTest("::".join([path, *inner]), context.file(path))
    return None
