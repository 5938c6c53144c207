"""Vitest. An id reads `src/a.test.ts::suite > title`."""

import re
import shlex
from collections.abc import Sequence

from common.domain.mission.task import FailedTest
from common.test_runners.options import kept_options, titles
from common.test_runners.runner import Read, Results, Runner, RunnerContext, blocks

_FLAGS = (
    r"--(run|watch|coverage(\.enabled)?|globals|dom|silent|no-[\w.-]+|passWithNoTests|typecheck"
    r"|isolate|allowOnly)"
)
_DROPPED = (
    r"-t|--(run|watch|bail|coverage[\w.]*|testNamePattern|changed|shard|reporter|outputFile.*)"
)
# A project's name comes first, between bars or, in colour, between spaces.
_TEST = r"(?:\|.+?\| | \S+  )?(\S.*?\.[cm]?[jt]sx?)(?::\d+:\d+)?(?: > (.+?)| \[ .+ \])"
_ENDING = r"(?: \d+ms)?(?: \(retry x\d+\))?(?: \d+ MB heap used)?$"


class Vitest(Runner):
    name = "vitest"
    program = r"vitest(\.mjs)?"
    files = r".*\.[cm]?[jt]sx?"
    signs = (" FAIL  ", "✓", "↓")
    began = r"^ +RUN +v\d"

    def options(self, arguments: Sequence[str], read: Read) -> list[str] | None:
        if {"bench", "typecheck", "list"}.intersection(arguments[:1]):
            return None
        return kept_options(arguments, flags=_FLAGS, dropped=_DROPPED)

    def select(
        self, options: Sequence[str], tests: Sequence[FailedTest], context: RunnerContext
    ) -> list[str]:
        names = titles([test.id for test in tests], " > ")
        # A suite whose hook fails is reported by its own name, which its tests' names begin with.
        only = [f"--testNamePattern=^ ?(?:{names})(?:$| )"] if names else []
        files = dict.fromkeys(context.argument(test.file) for test in tests)
        fixed = ["--reporter=verbose", "--coverage.enabled=false", "--bail=0"]
        return ["run", *map(shlex.quote, files), *options, *map(shlex.quote, [*only, *fixed])]

    def read(self, output: str, context: RunnerContext) -> Results:
        def named(path: str, title: str | None) -> str:
            return context.file(path) + (f"::{title}" if title else "")

        results = Results()
        waiting: list[re.Match[str]] = []
        for heading, text in blocks(rf"^ FAIL  {_TEST}$", output, r"^⎯{3}"):
            # Tests that fail alike are listed together, above one error.
            waiting.append(heading)
            if text.strip():
                for each in waiting:
                    results.fail(named(each[1], each[2]), context.file(each[1]), text)
                waiting.clear()
        for mark, path, title in re.findall(rf"^ +([✓↓]) {_TEST}{_ENDING}", output, re.MULTILINE):
            (results.passed if mark == "✓" else results.absent).add(named(path, title))
        return results
