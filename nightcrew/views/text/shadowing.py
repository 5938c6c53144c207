"""What a run's shadow judge has said."""

from collections import Counter
from typing import NamedTuple

from common.base.text import count, one_line
from common.domain.protocol.jobs import Accept, Shadowed, ShadowJob, Verdict
from common.domain.state.state import State


class SecondOpinion(NamedTuple):
    job: ShadowJob
    verdict: Verdict
    agrees: bool


def opinions(state: State) -> list[SecondOpinion]:
    return [
        SecondOpinion(job, result.verdict, isinstance(result.verdict, Accept) == accepted)
        for job, result in _results(state)
        for accepted in [isinstance(state.jobs.all[job.judged].result, Accept)]
        if result.verdict
    ]


def silence(state: State) -> str | None:
    """A sentence on the changes that it gave no opinion on, if there are any."""
    results = [result for _, result in _results(state)]
    if not (reasons := Counter(result.reason for result in results if not result.verdict)):
        return None
    why = one_line(reasons.most_common(1)[0][0], 300).rstrip(".")
    share = f"{reasons.total():,} of {count(len(results), 'change')}"
    return f"The shadow judge gave no opinion on {share}, mostly because {why}."


def _results(state: State) -> list[tuple[ShadowJob, Shadowed]]:
    return [
        (job_row.job, job_row.result)
        for job_row in state.jobs.all.values()
        if isinstance(job_row.job, ShadowJob) and isinstance(job_row.result, Shadowed)
    ]
