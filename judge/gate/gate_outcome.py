"""One run of the gate on a tree, and whether it counts as a pass."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from common.base.text import one_line, some
from common.base.threads import blocking
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import FailedTest, Rejection
from common.domain.protocol.jobs import NAMES_KEPT
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import Outcome
from common.test_runners import Failure, RunnerContext, read_any
from common.test_runners.evidence import evidence
from judge.gate import junit
from judge.gate.baseline import Baseline, is_among, labels


class GateObservation(NamedTuple):
    """What a run of the gate showed, before it is compared with anything."""

    # None if the smoke test failed.
    outcome: Outcome | None
    # By the exit code alone.
    failure: Rejection | None
    report: Sequence[junit.JunitCase] | None = None
    # The failures that the output names, if the gate failed.
    printed: Sequence[Failure] = ()


class GateOutcome(NamedTuple):
    failure: Rejection | None
    # The tests that made it fail, as far as they can be named.
    failing: tuple[str, ...] = ()
    baseline: Baseline | None = None
    # Whether a test, as its runner names it, is one of the known failures in this run.
    tolerated: Callable[[FailedTest], bool] = lambda test: False


async def run_gate(
    workspace: Workspace, before: Baseline | None, *, sets_baseline: bool
) -> GateOutcome:
    return assess(await observe(workspace), workspace.run_spec, before, sets_baseline=sets_baseline)


async def observe(workspace: Workspace) -> GateObservation:
    run_spec, root = workspace.run_spec, workspace.worktree.root
    judge = run_spec.mission.judge
    # Workers rely on the smoke test passing at the head, so it is part of the gate.
    if run_spec.smoke and (
        failure := await workspace.require("smoke test", "gate", run_spec.smoke)
    ):
        return GateObservation(None, failure)
    pattern = junit.report_pattern(judge)
    junit.remove(root, pattern)
    outcome = await workspace.perform("gate", judge.gate)

    def read() -> GateObservation:
        report = junit.cases(root, pattern, outcome.output) if pattern else None
        report = report and [
            case._replace(text=workspace.secrets.mask(case.text)) if case.text else case
            for case in report
        ]
        if outcome.ok:
            return GateObservation(outcome, None, report)
        printed = list(read_any(outcome.output, RunnerContext(root)).failures.values())
        return GateObservation(
            outcome, workspace.rejection("gate", "gate", judge.gate, outcome), report, printed
        )

    return await blocking(read)


def assess(
    observed: GateObservation, run_spec: RunSpec, before: Baseline | None, *, sets_baseline: bool
) -> GateOutcome:
    """With no `before`, a tree's own failures are tolerated only if it `sets_baseline`."""
    (outcome, failure, report, printed), judge = observed, run_spec.mission.judge
    if outcome is None:
        return GateOutcome(failure)
    if report is None:
        pattern = junit.report_pattern(judge)
        if pattern and not failure and (judge.junit or before):
            reason = f"the gate left no JUnit report that can be read at {pattern}"
            return GateOutcome(Rejection("gate", reason, evidence(outcome.output)))
        return GateOutcome(failure, tuple(one_line(test.id) for test, _ in printed[:NAMES_KEPT]))

    if before is None:
        tolerant = sets_baseline and judge.known_failures and not outcome.timed_out
        own = Baseline.of(report, outcome.code)
        if tolerant and failure and (not own.passing or junit.gave_up(judge.gate + outcome.output)):
            reason = (
                f"{failure.reason} without running all of its tests, so judge.known_failures would "
                "accept anything. Take out -x, --maxfail or --bail, and mend errors in collection"
            )
            return GateOutcome(Rejection("gate", reason, failure.output))
        before = own if tolerant else Baseline()
    new = before.new_failures(report)
    known = list({case for case in report if case.outcome == "failed"}.difference(new))

    def tolerated(test: FailedTest) -> bool:
        return bool(known) and is_among(test, known, new)

    if new:
        names = labels(new, report)
        reason = failure.reason if failure else "the gate exited with 0"
        shown = [each for each in printed if not tolerated(each.test)]
        if not shown or not all("\n" in each.text for each in shown):
            shown = [
                Failure(FailedTest(n, c.file), c.text) for n, c in zip(names, new, strict=True)
            ]
        failed = Rejection(
            "gate", f"{reason}; failing: {some(names)}", evidence(outcome.output, shown)
        )
        return GateOutcome(failed, tuple(names[:NAMES_KEPT]), tolerated=tolerated)
    # Known failures excuse the exit code that they caused on the base, and no other.
    if failure and not (known and outcome.code == before.code and not outcome.timed_out):
        others = [each for each in printed if not tolerated(each.test)]
        failed = Rejection(failure.cause, failure.reason, evidence(outcome.output, others))
        return GateOutcome(failed, tolerated=tolerated)
    if missing := before.lost(report, judge.relax):
        reason = (
            f"tests that passed before are gone or skipped: {some(missing)}. "
            "If that is meant, name them in judge.relax"
        )
        return GateOutcome(
            Rejection("gate", reason, "\n".join(missing[:NAMES_KEPT])), tolerated=tolerated
        )
    # A known failure that a change has mended must stay mended.
    return GateOutcome(None, baseline=Baseline.of(report, before.code), tolerated=tolerated)
