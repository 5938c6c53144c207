"""unittest. An id is a dotted name, such as `tests.test_a.Class.test_b`."""

import re
import shlex
from collections.abc import Sequence

from common.domain.mission.task import FailedTest
from common.test_runners.options import kept_options
from common.test_runners.runner import Read, Results, Runner, RunnerContext, blocks

_FLAGS = r"-[vqfcb]+|-[kspt].+|--(verbose|quiet|failfast|catch|buffer|locals)"
_DROPPED = r"-[vqf]+|-k.*|--(verbose|quiet|failfast)"
_TEST = r"(\S+) \(([\w.]+)\)"
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
_END = r"^={70}$|^-{70}\nRan \d+ test"


class Unittest(Runner):
    name = "unittest"
    program = "unittest"
    files = r".*\.py|"
    signs = ("FAIL: ", "ERROR: ", " ... ", "UNEXPECTED")
    began = rf"^{_TEST}"

    def options(self, arguments: Sequence[str], read: Read) -> list[str]:
        # The gate's own discovery stays, since it decides what the modules are called.
        return kept_options(arguments, flags=_FLAGS, dropped=_DROPPED, operands=True)

    def select(
        self, options: Sequence[str], tests: Sequence[FailedTest], context: RunnerContext
    ) -> list[str]:
        # Without a `*`, a pattern matches any part of a name.
        patterns = (form.format(test.id) for test in tests for form in ("*{}", "{}.*"))
        return [*options, "-v", *(f"-k {shlex.quote(pattern)}" for pattern in patterns)]

    def read(self, output: str, context: RunnerContext) -> Results:
        results = Results()
        for heading, text in blocks(
            rf"^(?:FAIL|ERROR|UNEXPECTED SUCCESS): {_TEST}(.*)", output, _END
        ):
            name = _id(heading[1], heading[2])
            own = heading[3].strip() + text.replace("\n" + "-" * 70, "", 1)
            results.fail(name, _file(name, text, context), own)
        finished = re.search(r"^Ran \d+ test", output, re.MULTILINE)
        for heading, text in blocks(rf"^{_TEST}(?= \.\.\. |\n.* \.\.\. )", output, _END):
            name = _id(heading[1], heading[2])
            if re.match(r"(\n.*)? \.\.\. skipped ", text) or re.search(
                r"(skipped ['\"].*|expected failure)\s*\Z", text
            ):
                results.absent.add(name)
            elif finished and name not in results.failures:
                results.passed.add(name)
        return results


def _id(method: str, owner: str) -> str:
    if owner.startswith("unittest.loader."):
        return method
    # Before Python 3.11 the owner is only the class.
    return owner if method in _FIXTURES or owner.endswith(f".{method}") else f"{owner}.{method}"


def _file(name: str, traceback: str, context: RunnerContext) -> str:
    parts = name.split(".")
    modules = ["/".join(parts[:n]) + ".py" for n in range(len(parts), 0, -1)]
    frames = re.findall(r'File "(.+?)", line', traceback)
    seen = [frame for module in modules for frame in frames if frame.endswith(f"/{module}")]
    return next(filter(context.has, map(context.file, [*seen, *modules])), "")
