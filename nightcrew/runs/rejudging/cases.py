"""The changes that judges are tried on, and what is known to be true of each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from random import Random
from typing import Literal

from common.base.threads import blocking
from common.domain.mission.task import Change, Task
from common.domain.protocol.jobs import Accept, EndIteration, JudgeJob, Retry, Verdict
from common.domain.state.state import State
from common.runtime.transfer.bundles import Bundles
from nightcrew.runs.rejudging.faults import plant
from planner.rules.approvals import NOBODY_ANSWERED

Kind = Literal["landed", "gate", "person", "planted", "unknown"]


@dataclass(frozen=True, slots=True)
class LabelledChange:
    job: str
    task: Task
    attempt: int
    change: Change
    kind: Kind
    # Why it is known to be bad.
    fault: str = ""
    # What the run's own review model said, if it had one.
    recorded: Verdict | None = None

    @property
    def good(self) -> bool | None:
        return None if self.kind == "unknown" else self.kind == "landed"


async def gather(state: State, bundles: Bundles, limit: int) -> list[LabelledChange]:
    """Up to `limit` cases, the same ones each time. Any beginning of the list is a fair mix."""
    # A change that waited for the gate was judged twice, and its review came last.
    stored = list({(case.task.id, case.change): case for case in _stored(state)}.values())
    Random(state.base).shuffle(stored)
    landed = [case for case in stored if case.kind == "landed"]
    planted: list[LabelledChange] = []
    for case in landed[:limit]:
        await bundles.fetch(case.change.commit)
        if made := await blocking(plant, bundles.cache, case.change, Random(case.change.commit)):
            planted.append(
                replace(case, change=made.change, kind="planted", fault=made.fault, recorded=None)
            )
    rejected = [case for case in stored if case.good is False]
    unknown = [case for case in stored if case.good is None]
    mixed = chain.from_iterable(zip_longest(landed, planted, rejected, unknown))
    cases = [case for case in mixed if case][:limit]
    for case in cases:
        await bundles.fetch(case.change.commit)
    return cases


def _stored(state: State) -> Iterator[LabelledChange]:
    """What the commands refused never comes before a review model, so it is no test of one."""
    for job_row in state.jobs.all.values():
        job, result = job_row.job, job_row.result
        if not isinstance(job, JudgeJob) or job.change.empty:
            continue
        match result:
            case Accept(verified=verified):
                recorded: Verdict | None = result if "review" in verified else None
            case EndIteration():
                recorded = result
            case Retry(rejection) if rejection.cause == "review":
                recorded = result
            case _:
                continue
        yield LabelledChange(
            job.id, job.task, job.attempt, job.change, *_truth(state, job), recorded
        )


def _truth(state: State, job: JudgeJob) -> tuple[Kind, str]:
    row = state.tasks.rows[job.task.id]
    if row.label == "accepted" and row.change == job.change:
        return "landed", ""
    for setback in row.setbacks:
        cause, reason = setback.rejection.cause, setback.rejection.reason
        if setback.change == job.change and cause == "gate":
            return "gate", reason
        if setback.change == job.change and cause == "denied" and NOBODY_ANSWERED not in reason:
            return "person", reason
    return "unknown", ""
