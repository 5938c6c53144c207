"""When a change is reviewed, and what its reviewer is told of the attempts before."""

from msgspec.structs import replace

from common.domain.mission.task import FailedTest
from common.domain.protocol.jobs import NO_VERDICT, Gated, GateJob, JudgeJob
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow

# About as long as a review takes, so that waiting for the gate at most doubles the wait.
QUICK_GATE_SECONDS = 10.0
REFUSALS_SHOWN, TESTS_PROBED = 3, 10


def prepared(state: State, row: TaskRow, job: JudgeJob) -> JudgeJob:
    if not state.mission.judge.model:
        return job
    rejections = (s.rejection for each in reversed(row.lineage()) for s in each.setbacks)
    reasons = [r.reason for r in rejections if r.cause == "review" and NO_VERDICT not in r.reason]
    job = replace(job, refusals=tuple(reasons[-REFUSALS_SHOWN:]))
    if row.passed_gate == job.change:
        return replace(job, passed_gate=True)
    # A part of `together` is not expected to pass alone.
    if job.change.empty or state.mission.planner.together or not state.landings:
        return job
    if state.merging.gate_length <= QUICK_GATE_SECONDS:
        return replace(job, gate_first=True)
    return replace(job, broke=_broken_before(state, row)[:TESTS_PROBED])


def _broken_before(state: State, row: TaskRow) -> tuple[FailedTest, ...]:
    refused = (s.rejection.job for s in reversed(row.setbacks) if s.rejection.cause == "gate")
    gated = state.jobs.all.get(next(refused, None) or "")
    if not (gated and isinstance(gated.job, GateJob) and isinstance(gated.result, Gated)):
        return ()
    return gated.job.tests or tuple(clue.test for clue in gated.result.clues)
