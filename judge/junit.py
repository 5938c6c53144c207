"""Reads the gate's JUnit XML, and holds it to what passed before."""

import fnmatch
import os
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from common.mission import JudgeSpec
from common.record import Record
from common.text import one_line
from judge.weakening import same_name

MAX_REPORT_BYTES = 64_000_000

_OPTION = re.compile(r"""--junit-?xml[= ]["']?([\w.][\w./-]*)(?=["'\s;&|)]|$)""")
_CHANGE_OF_FOLDER = re.compile(r"\bcd +([\w./-]+) *(?:&&|;|\n)")
# How pytest, unittest, go, cargo and TAP name a failure, for gates that write no report.
_FAILURE_LINE = re.compile(
    r"^(?:(?:FAILED|ERROR) (\S+::\S+)|(?:FAIL|ERROR): (\S+ \(\S+\))|[ \t]*--- FAIL: (\S+)"
    r"|test (\S+) \.\.\. FAILED|[ \t]*not ok \d+ - (.+))",
    re.MULTILINE,
)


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


def read(root: Path, pattern: str) -> Report | None:
    """None if there is no report, or one that cannot be read."""
    passed, failed = dict[str, None](), dict[str, None]()
    paths = report_files(root, pattern)
    if not paths or sum(path.stat().st_size for path in paths) > MAX_REPORT_BYTES:
        return None
    try:
        for path in paths:
            for _, case in ElementTree.iterparse(path):
                if case.tag == "testcase":
                    name = one_line(f"{case.get('classname', '')}::{case.get('name', '')}", 500)
                    outcomes = {child.tag for child in case}
                    if outcomes & {"failure", "error"}:
                        failed[name] = None
                    elif "skipped" not in outcomes:
                        passed[name] = None
                    case.clear()
    except (ElementTree.ParseError, LookupError, ValueError):
        return None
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


def failures_in(output: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one_line("".join(m)) for m in _FAILURE_LINE.findall(output)))


def _names(pattern: str, test: str) -> bool:
    """By the test's name, or by its file's path, which most runners make its class's name."""
    module = pattern.lstrip("/").removesuffix(".py").replace("/", ".")
    wanted = (pattern, f"*::{pattern}", f"{pattern}::*", f"{module}::*", f"{module}.*")
    return any(fnmatch.fnmatchcase(test.partition("[")[0], form) for form in wanted)
