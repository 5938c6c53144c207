"""A second model's opinion of a change that has had its verdict. It is recorded, and no more."""

from common.agent.caller import ModelChoice
from common.base.errors import NightcrewError
from common.base.text import one_line
from common.domain.mission.task import Refused
from common.domain.protocol.jobs import NO_VERDICT, JudgeJob, Shadowed, ShadowJob, reason_of
from common.runtime.jobs.job_context import JobContext
from judge.review.review import review_change


async def shadow(job_context: JobContext, job: ShadowJob) -> Shadowed:
    label = job_context.run_spec.mission.judge.shadow
    if not label:
        return Shadowed(None, "it was taken out of the mission")
    try:
        async with job_context.workspace(job.change.commit, "clean") as workspace:
            choice = ModelChoice("shadow", label)
            # It is not told the other judge's refusals, which would sway it.
            judged = JudgeJob(job.judged, job.task, 1, job.change)
            verdict = await review_change(job_context, workspace, judged, choice)
    except (NightcrewError, OSError, Refused) as error:
        # From any other job, this would stop the run.
        return Shadowed(None, one_line(str(error), 500))
    reason = reason_of(verdict)
    return Shadowed(None, reason) if reason.startswith(NO_VERDICT) else Shadowed(verdict)
