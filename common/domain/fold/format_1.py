"""How a log of format 1 is folded where format 2 differs.

Format 1 has one gate job at a time, and does not log what follows from its result. So that such a
log still gives the state that its scheduler had, the rules of that time are kept here.
"""

from common.domain.fold import gating, landing
from common.domain.fold.withdrawing import withdraw_gate
from common.domain.mission.run_spec import RunSpec
from common.domain.protocol.jobs import Gated, GateJob, JudgeJob
from common.domain.state.phases import Busy, Ended
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow


def gate_of(run_spec: RunSpec) -> object:
    """An edit that changed this withdrew the gate job."""
    mission = run_spec.mission
    return (
        mission.judge.gate,
        run_spec.setup,
        run_spec.smoke,
        mission.sandbox,
        run_spec.source.carry,
    )


def gated(state: State, job: GateJob, result: Gated) -> None:
    del state.merging.unassigned[job.id]
    known = state.merging.bisection
    if result.seconds is not None:
        gating.measure(state, result.seconds)
    if not job.candidates:
        first_failure = (
            known.first_failure
            if known.first_failure and known.first_failure.head == result.head
            else None
        )
        known.first_failure = None if result.passed or first_failure else result
        if result.passed:
            _note_flake(state, first_failure)
            landing.prove(state, job, result)
        elif first_failure:
            landing.refuse_head(state, job.id, result)
    elif result.passed:
        settled = {candidate.task for candidate in job.candidates}
        if known.suspects and settled.issuperset(known.suspects):
            _note_flake(state, known.failure)
        known.suspects = tuple(task for task in known.suspects if task not in settled)
        landing.land(state, job, result)
    else:
        known.suspects, known.failure = tuple(task for task, _ in result.commits), result


def is_built_on(state: State, row: TaskRow, heads: set[str]) -> bool:
    """A rollback of these heads had such a task done again."""
    if isinstance(row.phase, Ended):
        return row.delivered_at in heads
    if isinstance(row.phase, Busy):
        job_row = state.jobs.all[row.phase.job]
        if job_row.start in heads and not isinstance(job_row.job, JudgeJob):
            return True
    return row.change is not None and row.change.base in heads


def leave(state: State) -> None:
    """The head is gated anew, since a baseline of format 1 may not be the head's own."""
    withdraw_gate(state)
    state.merging.flakes.update(state.merging.flaky.keys())
    state.gate_version += bool(state.landings)


def _note_flake(state: State, failure: Gated | None) -> None:
    if failure:
        state.merging.flaky |= dict.fromkeys(failure.failing or [f"unnamed ({failure.reason})"])
