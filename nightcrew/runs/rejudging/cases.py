"""The changes that judges are tried on, and what is known to be true of each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from random import Random
from typing import Literal

from common.base.threads import blocking
from common.domain.mission.task import Change, Task
from common.domain.protocol.events import Marked
from common.domain.protocol.jobs import Accept, JudgeJob, Verdict
from common.domain.state.state import State
from common.runtime.transfer.bundles import Bundles
from nightcrew.runs.rejudging.faults import plant
from nightcrew.views.text.marks import passed_commands
from planner.rules.approvals import NOBODY_ANSWERED

Kind = Literal["landed", "gate", "person", "planted", "unknown", "marked_good", "marked_bad"]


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
    # The change that a fault was planted in.
    original: Change | None = None

    @property
    def good(self) -> bool | None:
        return None if self.kind == "unknown" else self.kind in ("landed", "marked_good")

    @property
    def assumed(self) -> bool:
        """What landed may be bad, and a planted fault may be harmless."""
        return self.kind in ("landed", "planted")

    @property
    def key(self) -> tuple[str, bool]:
        """That of its mark."""
        return (self.original or self.change).commit, self.original is not None

    def under(self, marks: Mapping[tuple[str, bool], Marked]) -> "LabelledChange":
        if (marked := marks.get(self.key)) is None or marked.good is None:
            return self
        kind: Kind = "marked_good" if marked.good else "marked_bad"
        return replace(self, kind=kind, fault=marked.reason or self.fault * (not marked.good))


async def gather(state: State, bundles: Bundles, limit: int) -> list[LabelledChange]:
    """Up to `limit` cases, the same ones each time. Those that a person marked come first, and
    any beginning of the rest is a fair mix.
    """
    # A change that waited for the gate was judged twice, and its review came last.
    stored = list({(case.task.id, case.change): case for case in _stored(state)}.values())
    Random(state.base).shuffle(stored)
    landed = [case for case in stored if case.kind == "landed"]
    planted: list[LabelledChange] = []
    for position, case in enumerate(landed):
        if position >= limit and (case.change.commit, True) not in state.marks:
            continue
        await bundles.fetch(case.change.commit)
        if made := await blocking(plant, bundles.cache, case.change, Random(case.change.commit)):
            faulty = replace(case, change=made.change, original=case.change, recorded=None)
            planted.append(replace(faulty, kind="planted", fault=made.fault))
    rejected = [case for case in stored if case.good is False]
    unknown = [case for case in stored if case.good is None]
    mixed = chain.from_iterable(zip_longest(landed, planted, rejected, unknown))
    labelled = (case.under(state.marks) for case in mixed if case)
    cases = sorted(labelled, key=lambda case: not case.kind.startswith("marked"))[:limit]
    for case in cases:
        await bundles.fetch(case.change.commit)
    return cases


def _stored(state: State) -> Iterator[LabelledChange]:
    for job_row in state.jobs.all.values():
        job, result = job_row.job, job_row.result
        if not isinstance(job, JudgeJob) or job.change.empty or not passed_commands(result):
            continue
        assert isinstance(result, Verdict)
        by_commands = isinstance(result, Accept) and "review" not in result.verified
        recorded = None if by_commands else result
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
