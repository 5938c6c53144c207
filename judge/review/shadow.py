"""A second model's opinion of a change that has had its verdict. It is recorded, and no more."""

from common.agent.caller import Seat
from common.base.errors import NightcrewError
from common.base.text import one_line
from common.domain.mission.task import Refused
from common.domain.protocol.jobs import Shadowed, ShadowJob, reason_of
from common.runtime.jobs.job_context import Assignment
from judge.review.review import NO_VERDICT, review_change


async def shadow(assignment: Assignment, job: ShadowJob) -> Shadowed:
    label = assignment.charter.mission.judge.shadow
    if not label:
        return Shadowed(None, "it was taken out of the mission")
    try:
        async with assignment.bench(job.change.commit, "clean") as bench:
            seat = Seat("shadow", label)
            verdict = await review_change(assignment, bench, job.task, job.change, seat)
    except (NightcrewError, OSError, Refused) as error:
        # From any other job, this would stop the run.
        return Shadowed(None, one_line(str(error), 500))
    reason = reason_of(verdict)
    return Shadowed(None, reason) if reason.startswith(NO_VERDICT) else Shadowed(verdict)
