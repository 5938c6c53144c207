"""The one way in which the gate is run on a commit: for the merge queue, a verdict or a part."""

import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from common.base.threads import blocking
from common.runtime.workspaces.pool import Unprepared
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import Outcome
from common.test_runners import Failure
from judge.gate.baseline import Baseline
from judge.gate.gate_outcome import GateOutcome, assess, observe
from judge.gate.retest import Retest

# It is asked for only once the gate has run, by when a run on the base beside it may have set it.
BaselineSource = Callable[[], Awaitable[Baseline | None]]


class GateExecution(NamedTuple):
    result: GateOutcome
    # With the checkout and its set-up.
    seconds: float
    # Of the gate's own command, if it was reached, and the time at which that ended.
    outcome: Outcome | None = None
    ended: float = 0.0
    # The failing tests that the baseline does not excuse.
    failures: Sequence[Failure] = ()


async def run_gate_in(
    checkout: AbstractAsyncContextManager[Workspace],
    baseline: BaselineSource | None,
    retest: Retest | None = None,
) -> GateExecution:
    """`checkout` must be a fresh one. With no `baseline`, the commit sets it, so must be a head."""
    began = time.monotonic()
    try:
        async with checkout as workspace:
            observed = await observe(workspace)
            outcome, ended, failures = observed.outcome, time.time(), observed.printed
            if retest and outcome and (observed.failure or observed.report):
                failures = await blocking(
                    retest.failed_tests, outcome.output, workspace.worktree.root
                )
    except Unprepared as error:
        # A change can break the set-up as surely as it can break a test.
        return GateExecution(GateOutcome(error.rejection), time.monotonic() - began)
    seconds, before = time.monotonic() - began, await baseline() if baseline else None
    result = await blocking(
        assess, observed, workspace.run_spec, before, sets_baseline=not baseline
    )
    new = [failure for failure in failures if result.failure and not result.tolerated(failure.test)]
    return GateExecution(result, seconds, outcome, ended, new)
