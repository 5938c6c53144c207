"""Jest. An id is the file and the titles as Jest prints them, joined by `::`."""

import re
import shlex
import textwrap
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from common.domain.mission.task import FailedTest
from common.test_runners.options import kept_options, titles
from common.test_runners.runner import Read, Results, Runner, RunnerContext, blocks

_SEPARATOR = " \u203a "
_FLAGS = (
    r"-[ioe]|--(ci|runInBand|verbose|silent|coverage|collectCoverage|colors?|no-[\w-]+|forceExit"
    r"|passWithNoTests|detectOpenHandles|onlyChanged|runTestsByPath|findRelatedTests|json)"
)
_DROPPED = (
    r"-[btof]|--(bail|(collect)?[cC]overage\w*|testNamePattern|testPathPatterns?|onlyChanged|shard"
    r"|onlyFailures|changedSince|runTestsByPath|findRelatedTests|reporters|json|outputFile)"
)
_FILE = r"^ ?(?:FAIL|PASS) +(?:\S+ +)??(\S.*?\.[cm]?[jt]sx?)(?: \(.*\))?$"
_END = r"^Test Suites: |^Summary of all failing tests|^-+\|-"


class _Case(msgspec.Struct, rename="camel"):
    ancestor_titles: list[str]
    title: str
    status: str


class _File(msgspec.Struct, rename="camel"):
    name: str
    assertion_results: list[_Case]


class _Report(msgspec.Struct, rename="camel"):
    test_results: list[_File]


class Jest(Runner):
    name = "jest"
    program = r"jest(\.js)?"
    files = r".*\.[cm]?[jt]sx?"
    signs = ("●", "numFailedTestSuites")
    began = r"^ ?(FAIL|PASS) |process\.exit called"

    def options(self, arguments: Sequence[str], read: Read) -> list[str]:
        return kept_options(arguments, flags=_FLAGS, dropped=_DROPPED)

    def select(
        self, options: Sequence[str], tests: Sequence[FailedTest], context: RunnerContext
    ) -> list[str]:
        names = titles([test.id for test in tests], _SEPARATOR)
        only = [f"--testNamePattern=^(?:{names})$"] if names else []
        fixed = "--coverage=false --bail=0 --reporters=default --json --runTestsByPath"
        files = dict.fromkeys(context.argument(test.file) for test in tests)
        return [*options, *map(shlex.quote, [*only, *fixed.split(), *files])]

    def read(self, output: str, context: RunnerContext) -> Results:
        results = Results()
        for heading, report in blocks(_FILE, output, _END):
            # With `projects`, the project's name comes before the path.
            paths = [
                context.file(path) for path in (heading[1], heading[1].partition(" ")[2]) if path
            ]
            file = next(filter(context.has, paths), paths[0])
            for title, text in blocks(r"^  ● (.+)$", report, r"\Z"):
                if title[1] == "Test suite failed to run":
                    results.fail(file, file, textwrap.dedent(text))
                elif title[1] != "Console":
                    results.fail(f"{file}::{title[1]}", file, textwrap.dedent(text))
        for line in re.findall(r'\{"numFailedTestSuites".*', output):
            with suppress(msgspec.DecodeError):
                for tested in msgspec.json.decode(line, type=_Report).test_results:
                    file = context.file(tested.name)
                    for case in tested.assertion_results:
                        name = f"{file}::{_SEPARATOR.join([*case.ancestor_titles, case.title])}"
                        if case.status != "failed":
                            (results.passed if case.status == "passed" else results.absent).add(
                                name
                            )
        return results
