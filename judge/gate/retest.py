"""Probes: runs of only the tests that failed. A probe steers the search, and lands nothing."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from common.base.text import one_line, some, uncoloured
from common.base.threads import blocking
from common.domain.mission.mission import JudgeSpec
from common.domain.mission.task import FailedTest, Rejection
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import Outcome
from common.sandbox.command import fill_in
from common.test_runners import Failure, Results, RunnerContext, read_any
from common.test_runners.evidence import error_in, present
from common.test_runners.invocation import Invocation, invocations
from judge.gate import junit

Tests = Sequence[FailedTest]
CaseResults = dict[str, Literal["passed", "failed", "absent"]]

_NONE_RAN = re.compile(
    r"no tests (ran|to run|found)|no test files|\bRan 0 tests|^1\.\.0\b|^running 0 tests"
    r"|^\W*\d+ (skipped|deselected)(, \d+ (deselected|warnings?))* in |^. pass 0\n. fail 0$"
    r"|^ *Tests:? +\d+ skipped(, \d+ total| \(\d+\))$|^test result: ok\. 0 passed"
    r"|^Ran (?P<all>\d+) tests? in .*\n\nOK \(skipped=(?P=all)\)",
    re.IGNORECASE | re.MULTILINE,
)
_SOME_RAN = re.compile(r"\b[1-9]\d* passed|^ok  \t\S+\t\S+$", re.MULTILINE)


class Probe(NamedTuple):
    """A test that does not exist in the tree, or was skipped, neither passed nor failed."""

    passed: tuple[str, ...]
    failed: tuple[str, ...]
    # How many commands ran.
    runs: int
    failure: Rejection | None
    # The kind of error of each test that failed.
    errors: tuple[str | None, ...] = ()


class _Run(NamedTuple):
    outcome: Outcome
    results: Results
    # False if the command failed before any test, so that fewer tests would fail alike.
    began: bool = True


class Retest(ABC):
    """How a gate's tests are run again."""

    description: str
    # Its commands, for a person to read.
    forms: list[str]

    def __init__(self, judge: JudgeSpec, found: Sequence[Invocation]) -> None:
        self._report, self._invocations = junit.report_pattern(judge), found

    def failed_tests(self, output: str, root: Path) -> list[Failure]:
        """From a whole run of the gate in `root`. This reads files."""
        return list(self._read(output, root).failures.values())

    async def probe(self, workspace: Workspace, tests: Tests) -> Probe:
        tests = list({test.id: test for test in tests}.values())
        waiting = self._groups(tests, RunnerContext(workspace.worktree.root))
        verdicts: CaseResults = {}
        failures: dict[str, Failure] = {}
        errors: dict[str, str | None] = {}
        runs = 0
        while waiting:
            group = waiting.pop(0)
            run, runs = await self._run(workspace, group), runs + 1
            settled = _verdicts(group, run.results)
            rest = [test for test in group if test.id not in settled]
            if run.outcome.timed_out:
                settled |= {test.id: "failed" for test in rest}
            elif rest and not run.outcome.ok and self._helps(rest, group):
                # A panic, a file that does not load or an unknown id can stop the others.
                waiting.append(rest)
            elif rest and (implied := self._implied(run, bool(settled))):
                settled |= dict.fromkeys((test.id for test in rest), implied)
            elif len(rest) > 1 and run.began:
                waiting += [[test] for test in rest]
            else:
                gone = run.began and _none_ran(run.outcome.output)
                settled |= {test.id: "absent" if gone else "failed" for test in rest}
            verdicts |= settled
            for test in group:
                if settled.get(test.id) == "failed":
                    failure = _failure(test, run)
                    failures[failure.test.id], errors[test.id] = failure, error_in(failure.text)
        passed, failed = (
            tuple(test.id for test in tests if verdicts.get(test.id) == verdict)
            for verdict in ("passed", "failed")
        )
        reason = f"the probe failed; failing: {some([one_line(name) for name in failed])}"
        # What comes from a report has not been masked as output has.
        shown = present([Failure(t, workspace.secrets.mask(text)) for t, text in failures.values()])
        rejection = Rejection("gate", reason, shown) if failed else None
        return Probe(passed, failed, runs, rejection, tuple(errors[name] for name in failed))

    @abstractmethod
    def command(self, tests: Tests) -> str:
        """The command that runs these tests, which one runner printed."""

    @abstractmethod
    def _groups(self, tests: Tests, context: RunnerContext) -> list[Tests]:
        """The tests that may exist in this tree, by the command that runs them."""

    @abstractmethod
    async def _run(self, workspace: Workspace, tests: Tests) -> _Run: ...

    @abstractmethod
    def _implied(self, run: _Run, named_some: bool) -> Literal["passed", "absent"] | None:
        """What a run says of the tests that it does not name."""

    def _helps(self, rest: Tests, group: Tests) -> bool:
        return self.command(rest) != self.command(group)

    def _read(self, output: str, root: Path) -> Results:
        results, plain = Results(), uncoloured(output)
        for invocation in self._invocations:
            context = RunnerContext(root, invocation.folder)
            found = invocation.runner.read(plain, context)
            if len(self._invocations) > 1:
                # One runner in two folders prints the same paths for different files.
                own = found.failures.items()
                found.failures = {
                    k: f for k, f in own if not f.test.file or context.has(f.test.file)
                }
            results.include(found)
        if not self._invocations:
            results = read_any(output, RunnerContext(root))
        if self._report:
            self._add_report(results, junit.cases(root, self._report, output) or [], root)
        return results

    def _add_report(self, results: Results, cases: list[junit.JunitCase], root: Path) -> None:
        """The report has what `--tb=no` or `-rN` keeps out of pytest's output."""
        folders = [found.folder for found in self._invocations if found.runner.name == "pytest"]
        printed = bool(results.failures)
        for case in cases:
            tests = (
                junit.pytest_id(case, RunnerContext(root, folder)) for folder in folders or [""]
            )
            test = next(filter(None, tests), None)
            if case.outcome != "failed":
                names = results.passed if case.outcome == "passed" else results.absent
                names.add(test.id if test else case.name)
            elif test:
                known = results.failures.get(test.id)
                if not printed or (known and "\n" not in known.text):
                    results.failures[test.id] = Failure(test, case.text)
            elif not printed and not self._invocations:
                results.fail(
                    case.name, RunnerContext(root).file(case.file) if case.file else "", case.text
                )


class _Derived(Retest):
    """Runs the gate's own runner, made to list each test that passes."""

    def __init__(self, judge: JudgeSpec, found: Sequence[Invocation]) -> None:
        super().__init__(judge, found)
        self.description = ", ".join(dict.fromkeys(each.runner.name for each in found))
        self.forms = [" ".join([each.start, *each.options, "..."]) for each in found]

    def command(self, tests: Tests) -> str:
        return self._owner(tests[0]).command(tests)

    def _owner(self, test: FailedTest) -> Invocation:
        fitting = [each for each in self._invocations if each.runs(test)] or self._invocations
        return max(fitting, key=lambda each: len(each.folder))

    def _groups(self, tests: Tests, context: RunnerContext) -> list[Tests]:
        groups: dict[Invocation, list[FailedTest]] = {}
        for test in tests:
            owner = self._owner(test)
            if not (owner.runner.needs_file and test.file) or context.has(test.file):
                groups.setdefault(owner, []).append(test)
        return list(groups.values())

    async def _run(self, workspace: Workspace, tests: Tests) -> _Run:
        owner = self._owner(tests[0])
        if owner.runner.note:
            variable, name, text = owner.runner.note
            workspace.leave_note(variable, name, text.encode())
        outcome = await workspace.perform("probe", owner.command(tests))
        output = uncoloured(outcome.output)
        context = RunnerContext(workspace.worktree.root, owner.folder)
        results = await blocking(owner.runner.read, output, context)
        began = re.search(owner.runner.began, output, re.MULTILINE) or _none_ran(output)
        return _Run(outcome, results, bool(began))

    def _implied(self, run: _Run, named_some: bool) -> Literal["absent"] | None:
        return "absent" if run.outcome.ok or (run.began and run.results.failures) else None

    def _helps(self, rest: Tests, group: Tests) -> bool:
        return len(rest) < len(group)


class _Given(Retest):
    """Runs `judge.retest`, which may say no more than its exit code."""

    description = "judge.retest"

    def __init__(self, judge: JudgeSpec, found: Sequence[Invocation], template: str) -> None:
        super().__init__(judge, found)
        self._template, self.forms = template, [template]

    def command(self, tests: Tests) -> str:
        files = list(dict.fromkeys(test.file for test in tests if test.file))
        return fill_in(self._template, {"tests": [test.id for test in tests], "files": files})

    def _groups(self, tests: Tests, context: RunnerContext) -> list[Tests]:
        by_file = "{files}" in self._template
        # No command line can hold a NUL.
        passable = (test for test in tests if "\0" not in test.id)
        present = [t for t in passable if not (by_file and t.file) or context.has(t.file)]
        return [present] if present else []

    async def _run(self, workspace: Workspace, tests: Tests) -> _Run:
        root = workspace.worktree.root
        junit.remove(root, self._report)
        outcome = await workspace.perform("probe", self.command(tests))
        results = await blocking(self._read, outcome.output, root)
        if not results.failures:
            results.include(await blocking(read_any, outcome.output, RunnerContext(root)))
        if outcome.ok:
            # A test that failed and then passed on a rerun is printed both ways.
            results.passed |= results.failures.keys()
            results.failures.clear()
        return _Run(outcome, results)

    def _implied(self, run: _Run, named_some: bool) -> Literal["passed", "absent"] | None:
        output = run.outcome.output
        if not run.outcome.ok and (not run.results.failures or junit.gave_up(output)):
            return None
        lists_passes = named_some and run.results.passed
        return "absent" if lists_passes or _none_ran(output) else "passed"


def retest_for(judge: JudgeSpec, read: Callable[[str], str]) -> Retest | None:
    """`read` gives a tracked file's text, or "" if there is no such file."""
    if judge.retest is False:
        return None
    found = invocations(judge.gate, read)
    if isinstance(judge.retest, str):
        return _Given(judge, found, judge.retest)
    return _Derived(judge, found) if found else None


def _none_ran(output: str) -> bool:
    output = uncoloured(output)
    return bool(_NONE_RAN.search(output)) and not _SOME_RAN.search(output)


def _parents(name: str) -> Iterator[str]:
    """The ids of what holds a test, innermost first: suites, a class, a file or a package."""
    file, colons, _ = name.partition("::")
    if colons:
        cuts = [
            cut.start() for cut in re.finditer(r"::| > |/|\[", name) if cut.start() >= len(file)
        ]
    else:
        cuts = [cut.start() for cut in re.finditer(r"\.| > ", name)]
    return (name[:cut] for cut in reversed(cuts))


def _verdicts(tests: Tests, results: Results) -> CaseResults:
    above_failed, above_passed = (
        {parent for name in names for parent in _parents(name)}
        for names in (results.failures, results.passed)
    )
    verdicts: CaseResults = {}
    for name in (test.id for test in tests):
        if name in results.failures or (name in above_failed and "::" in name):
            verdicts[name] = "failed"
        elif name in results.passed:
            verdicts[name] = "passed"
        elif any(parent in results.failures for parent in _parents(name)):
            verdicts[name] = "failed"
        elif name in above_passed or name in above_failed:
            # A file failed by not loading. Its tests answer for themselves.
            verdicts[name] = "passed"
        elif name in results.absent:
            verdicts[name] = "absent"
    return verdicts


def _failure(test: FailedTest, run: _Run) -> Failure:
    """The test's own failure, or else that of what holds it, or of a part of it."""
    failures = run.results.failures
    for name in (test.id, *_parents(test.id)):
        if name in failures and failures[name].text:
            return failures[name]
    parts = (failure for name, failure in failures.items() if test.id in _parents(name))
    return next(parts, Failure(test, run.outcome.output))
