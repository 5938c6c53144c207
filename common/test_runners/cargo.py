"""`cargo test`. An id is a test's path in its crate, such as `parser::tests::empty`."""

import re
import shlex
from collections.abc import Sequence

from common.domain.mission.task import FailedTest
from common.test_runners.options import kept_options
from common.test_runners.runner import Read, Results, Runner, RunnerContext, blocks

# The id of the build, which fails as a whole before any test runs.
_BUILD = "cargo build"
_FLAGS = (
    r"-[qvr]+|--(quiet|verbose|release|workspace|all(-\w+)?|lib|bins|tests|examples|benches|doc"
    r"|locked|frozen|offline|no-[\w-]+|exact|nocapture|show-output|ignored|include-ignored)"
)
_DROPPED = r"-q|--(quiet|no-fail-fast|exact|skip|nocapture|no-capture|format|message-format)"
# A doctest's line moves when its file is edited, so that is no part of its id.
_NAME = r"(.+?)(?: ?\(line \d+\))?(?: - (?:should panic|compile(?: fail)?))?"


class Cargo(Runner):
    name = "cargo test"
    program = r"cargo( \+\S+)?( --(locked|offline|frozen))* (test|t)"
    files = r".*\.rs|"
    signs = ("test result: ", "could not compile", " ... ")
    began = r"^running \d+ test"
    needs_file = False

    def options(self, arguments: Sequence[str], read: Read) -> list[str]:
        own = arguments.index("--") if "--" in arguments else len(arguments)
        cargo, harness = (
            kept_options(part, flags=_FLAGS, dropped=_DROPPED)
            for part in (arguments[:own], arguments[own:])
        )
        return [*cargo, "--no-fail-fast", "--", *harness]

    def select(
        self, options: Sequence[str], tests: Sequence[FailedTest], context: RunnerContext
    ) -> list[str]:
        names = [test.id for test in tests if test.id != _BUILD]
        if not names:
            return ["--no-run", *options]
        # rustdoc splits its arguments at spaces, so a doctest is picked by its file.
        filters = dict.fromkeys(name.partition(" ")[0].lstrip("-") for name in names)
        exact = [] if any(" " in name for name in names) else ["--exact"]
        return [*options, *exact, *map(shlex.quote, filters)]

    def read(self, output: str, context: RunnerContext) -> Results:
        results = Results()
        if re.search(r"^error: could not compile `", output, re.MULTILINE):
            errors = blocks(r"^error(?:\[E\d+\])?: .*", output, r"^warning|^For more information")
            results.fail(_BUILD, "", "".join(heading[0] + text for heading, text in errors))
        elif re.search(r"^ +Finished .* target\(s\)", output, re.MULTILINE):
            results.passed.add(_BUILD)
        for heading, text in blocks(
            rf"^---- {_NAME} stdout ----$", output, r"^(failures|successes):$"
        ):
            place = re.match(r"(\S+\.rs) -", heading[1]) or re.search(
                r"panicked at (?:'.*', )?(\S+\.rs):\d", text
            )
            text = re.sub(r"(?m)^note: run with `RUST_BACKTRACE.*\n", "", text)
            results.fail(heading[1], context.file(place[1]) if place else "", text)
        failed = set[str]()
        for name, word in re.findall(rf"(?m)^test {_NAME} \.\.\. (ok|ignored|FAILED)\b", output):
            {"ok": results.passed, "ignored": results.absent, "FAILED": failed}[word].add(name)
        for listed in re.findall(r"(?m)^failures:\n((?:    .+\n)+)\ntest result: ", output):
            failed.update(re.findall(rf"(?m)^    {_NAME}$", listed))
        for name in sorted(failed):
            results.fail(name, "", "")
        # With --show-output, a test that passes has a block too.
        for name in results.failures.keys() - failed - {_BUILD}:
            del results.failures[name]
        return results
