"""A model of a project's tests and of the judge that runs them, with its own record of passes.

Whether a run with a report counts as a pass is left to the product, which gets real JUnit XML.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from random import Random

from msgspec.structs import replace

from common.domain.mission.mission import JudgeSpec
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import FailedTest, Rejection
from common.domain.protocol.jobs import Clue, Gated, GateJob, ProbeTally
from common.sandbox import Outcome
from judge.gate import junit
from judge.gate.gate_outcome import GateObservation, assess
from tests.simulation.kernel import require
from tests.simulation.repository import Commit, Repository

# The gate that an edit may switch to also refuses patches that are merely sloppy.
GATE, STRICT_GATE = "test", "test --strict"
# What a failure tells: nothing, the guilty paths, or tests. Those point to the guilty, to nobody
# or to the innocent, or they pass when they are run by themselves.
STYLES = ("silent", "paths", "telling", "vague", "misleading", "ordered")
# This test has a namesake in another suite.
OLD, NAMESAKE = "first/works", "second/works"


def broken(commit: Commit, command: str) -> dict[str, tuple[str, ...]]:
    """The tests that truly fail on a tree, each with the tasks that are to blame."""

    def tasks(flaw):
        return tuple(patch.task for patch in commit.having(flaw))

    tests = {f"own/{task}": (task,) for task in tasks("bad")}
    tests |= {OLD: tasks("old"), NAMESAKE: tasks("namesake"), "all/common": tasks("spoiler")}
    tests["all/pets"] = tasks("cat") + tasks("dog") if tasks("cat") and tasks("dog") else ()
    tests["all/calls"] = () if tasks("defines") else tasks("calls")
    tests["all/callers"] = () if tasks("calls") else tasks("defines")
    tests["all/style"] = tasks("sloppy") if command == STRICT_GATE else ()
    return {test: blamed for test, blamed in tests.items() if blamed}


def rules_of(judge: JudgeSpec) -> object:
    return judge.gate, judge.junit, judge.known_failures


class Gate:
    def __init__(self, repository: Repository, style: str = "silent", seed: int = 0) -> None:
        self.repository, self.style, self._random = repository, style, Random(seed)
        self.passed: set[tuple[str, object]] = set()
        self.baselines: dict[str, object] = {}
        self._known: dict[str, set[str]] = {}
        # The chance that a test fails for no reason, which it does at most twice on one tree.
        self.flakiness, self._flakes = 0.0, Counter[object]()
        # Whether a service that the tests need has been down since a job was first claimed.
        self.is_down: Callable[[GateJob], bool] = lambda job: False
        self.seconds, self.began = 1.0, 0.0

    def run(self, job: GateJob, run_spec: RunSpec) -> Gated:
        stacked = self.repository.stack(job)
        if job.purpose == "stack" or (job.candidates and not stacked.commits):
            return stacked
        stacked = replace(stacked, seconds=self.seconds, cores=0.1)
        stacked = replace(stacked, began=self.began, ended=self.began + self.seconds)
        if job.tests:
            return self._probe(job, run_spec, stacked)
        failing = self._failing(job, run_spec, stacked.head)
        passed, new = self._assess(job, run_spec, failing)
        if passed:
            self.passed.add((stacked.head, rules_of(run_spec.mission.judge)))
            return stacked
        failed = replace(stacked, passed=False, reason="it fails", output=f"on {stacked.head}")
        tasks = [task for task, _ in stacked.commits]
        pointed = {test: self._pointed(test, failing[test], tasks) for test in new}
        failed = replace(failed, pointed=tuple(dict.fromkeys(sum(pointed.values(), ()))))
        if self.style in ("silent", "paths"):
            return failed
        clues = tuple(Clue(FailedTest(test), tasks) for test, tasks in pointed.items())
        probed = run_spec.mission.judge.retest is not False
        return replace(failed, failing=tuple(new), clues=clues if probed else ())

    def _probe(self, job: GateJob, run_spec: RunSpec, stacked: Gated) -> Gated:
        failed, runs = set(), 0
        # With such a patch, the test passes only after other tests have run.
        reliant = self.repository.commits[stacked.head].having("reliant")
        errors = {"all/common": "ImportError"} if reliant else {}
        while runs < job.repeats and not failed:
            runs += 1
            failing = {} if self.style == "ordered" else self._failing(job, run_spec, stacked.head)
            failed = {test.id for test in job.tests} & {*failing, *errors}
        tallies = (
            ProbeTally(t.id, runs - (t.id in failed), int(t.id in failed), errors.get(t.id))
            for t in job.tests
        )
        return replace(
            stacked, passed=not failed, seconds=0.1 * runs, tallies=tuple(tallies), probes=runs
        )

    def _failing(self, job: GateJob, run_spec: RunSpec, head: str) -> dict[str, tuple[str, ...]]:
        commit = self.repository.commits[head]
        failing = broken(commit, run_spec.mission.judge.gate)
        # With known failures, whatever fails where the baseline is set is accepted from then on.
        if job.purpose == "prove" and run_spec.mission.judge.known_failures:
            return failing
        if self.is_down(job):
            failing = {"all/common": (), "all/service": ()} | failing
        tree = frozenset(commit.patches)
        if self._random.random() < self.flakiness and self._flakes[tree] < 2:
            self._flakes[tree] += 1
            failing.setdefault("all/common", ())
        return failing

    def _pointed(self, test: str, guilty: tuple[str, ...], tasks: list[str]) -> tuple[str, ...]:
        if self.style == "misleading" and tasks:
            return (tasks[sum(test.encode()) % len(tasks)],)
        telling = self.style in ("paths", "telling", "ordered")
        return tuple(task for task in guilty if task in tasks)[:3] if telling else ()

    def _assess(self, job: GateJob, run_spec: RunSpec, failing: dict) -> tuple[bool, list[str]]:
        judge = run_spec.mission.judge
        if not judge.junit:
            return not failing, list(failing)
        proving = job.purpose == "prove"
        require(proving or not job.baseline or job.baseline in self.baselines, "baseline", job.id)
        failure = Rejection("gate", "it fails") if failing else None
        observed = GateObservation(
            Outcome(int(bool(failing)), "", False, 1.0), failure, report(failing)
        )
        trial = assess(observed, run_spec, self.baselines.get(job.baseline), sets_baseline=proving)
        if trial.failure:
            return False, [t for t in failing if t not in self._known.get(job.baseline, ())]
        self.baselines[job.id], self._known[job.id] = trial.baseline, set(failing)
        return True, []


def report(failing: Iterable[str]) -> list[junit.JunitCase]:
    """Tests that pass are left out, but for the namesakes and one more."""

    def suite(test):
        title, name = test.split("/")
        case = f'<testcase classname="tests" name="{name}">{"<failure/>" * (test in failing)}'
        return f'<testsuite name="{title}">{case}</testcase></testsuite>'

    suites = map(suite, dict.fromkeys((OLD, NAMESAKE, "all/steady", *failing)))
    return junit.parse(f"<testsuites>{''.join(suites)}</testsuites>".encode(), "report.xml")
