"""pytest. An id is a node id, such as `tests/test_a.py::Class::test_b[1]`."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence

from common.domain.mission.task import FailedTest
from common.test_runners.options import kept_options
from common.test_runners.runner import Read, Results, Runner, RunnerContext, blocks

_FLAGS = (
    r"-[qvxsl]+|-[rnkmpWco].+|--(quiet|verbose|exitfirst|showlocals|pyargs|lf|ff|nf|sw|stepwise"
    r"|last-failed|failed-first|new-first|cache-clear|doctest-modules|strict(-\w+)?|no-[\w-]+"
    r"|disable-(pytest-)?warnings|cov-(branch|append)|full-trace|runxfail|testmon"
    r"|continue-on-collection-errors)"
)
_DROPPED = (
    r"-[qvx]+|-[rnkm].*|--(quiet|verbose|exitfirst|maxfail|pyargs|lf|ff|nf|sw|stepwise|deselect"
    r"|last-failed|failed-first|new-first|no-summary|tb|numprocesses|dist|cov(-[\w-]+)?|testmon"
    r"|junit-?xml|durations|splits|group)"
)
_CONFIGURATION = ("pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini")
_ADDOPTS = re.compile(r"^addopts\s*=.*(?:\n[ \t].*)*", re.MULTILINE)
# Parameters may hold anything, so an id ends at the first `]` that the line's end or ` - ` follows.
_ID = r"[^\s:][^:\n]*?\.\w+(?:::[^\s\[]+(?:\[.*?\])?)?"
_SUMMARY = re.compile(
    rf"^(PASSED|FAILED|ERROR|XFAIL|XPASS|SUBFAIL(?:ED)? ?[\[(].*?[\])]) ({_ID})(?:@\S+)?"
    r"(?: - (.*))?$",
    re.MULTILINE,
)
_VERBOSE = re.compile(
    r"^([^\s:]+\.\w+::.+?)(?: <- \S+)? (PASSED|FAILED|ERROR|SKIPPED|XFAIL)\b", re.MULTILINE
)
_HEADING = r"^_+ (?!_ )(?:ERROR (?:collecting|at \w+ of) |\[doctest\] )?(.+?) _+$"
_NOT_FOUND = re.compile(r"^ERROR: (?:file or directory )?not found: (.+)$", re.MULTILINE)
_CONFTEST = r"^ImportError while loading conftest '(.+)'\.$"


class Pytest(Runner):
    name = "pytest"
    program = r"py\.?test(-3)?"
    files = r".*\.(py|txt|rst|md|ya?ml|ipynb)"
    signs = ("PASSED", "FAILED", "ERROR", "SKIPPED", "conftest")
    began = r"^collected \d|^[.FEsx]*Fatal Python error|^[.FEsx]+$|no tests ran"

    def options(self, arguments: Sequence[str], read: Read) -> list[str]:
        configured = "\n".join(map(read, (*_CONFIGURATION, "setup.cfg")))
        given = " ".join([*arguments, *_ADDOPTS.findall(configured)])
        kept = kept_options(arguments, flags=_FLAGS, dropped=_DROPPED)
        # xdist's workers take longer to start than a probe does, and hide an unknown id.
        if re.search(r"""[\s"'=](-n|--numprocesses)""", f" {given}"):
            kept.append("-n0")
        if "--cov" in given:
            kept.append("--no-cov")
        return kept

    def select(
        self, options: Sequence[str], tests: Sequence[FailedTest], context: RunnerContext
    ) -> list[str]:
        targets = (
            # A conftest.py holds no tests, and is loaded for those in its folder.
            shlex.quote(f"./{test.id}".removesuffix("conftest.py"))
            for test in tests
        )
        fixed = "-rpfExX --tb=short --maxfail=0 --continue-on-collection-errors"
        return [*options, *fixed.split(), *targets]

    def read(self, output: str, context: RunnerContext) -> Results:
        results = Results()
        texts = defaultdict[str, list[str]](list)
        for heading, text in blocks(_HEADING, output, r"^=+ .* =+$|^-+ generated xml|^!+ "):
            # A subtest's heading has its description after the test's name.
            texts[re.sub(r"^([\w.]+) [\[(].*", r"\1", heading[1])].append(text)

        summary = output.partition(" short test summary info ")[2]
        said = [(word, name, "") for name, word in _VERBOSE.findall(output)]
        failed: dict[str, str] = {}
        for word, name, message in (*said, *_SUMMARY.findall(summary)):
            if word in ("PASSED", "XPASS"):
                results.passed.add(name)
            elif word in ("SKIPPED", "XFAIL"):
                results.absent.add(name)
            else:
                failed[name] = message
        sharing = defaultdict[str, list[str]](list)
        for name in failed:
            path, bracket, parameters = name.partition("[")
            sharing[".".join(path.split("::")[1:] or [path]) + bracket + parameters].append(name)
        for title, names in sharing.items():
            for name in names:
                path, own = name.partition("::")[0], texts[title]
                if len(names) > 1:
                    own = [text for text in own if f"{path}:" in text] or own
                results.fail(name, context.file(path), "".join(own) or failed[name])

        for heading, text in blocks(_CONFTEST, output, r"\Z"):
            file = context.file(heading[1])
            results.fail(context.argument(file).removeprefix("./"), file, text)
        for missing in _NOT_FOUND.findall(output):
            path, colons, rest = missing.partition("::")
            results.absent.add(
                context.argument(context.file(path)).removeprefix("./") + colons + rest
            )
        # A test that ran has loaded each conftest.py above it.
        for folder in {name.partition("::")[0].rpartition("/")[0] for name in results.passed}:
            parts = folder.split("/") if folder else []
            results.passed |= {"/".join([*parts[:n], "conftest.py"]) for n in range(len(parts) + 1)}
        return results
