"""The check of the branch against the goal, at the end of an iteration."""

from common.agent.prompt import fenced, joined, section
from common.base.text import clip
from common.base.threads import blocking
from common.domain.mission.task import Change
from common.domain.protocol.jobs import Audited, AuditJob
from common.runtime.jobs.job_context import JobContext
from common.test_runners.evidence import shorten
from judge.review.review import choice, opinion
from judge.task_check import regressed


async def audit(job_context: JobContext, job: AuditJob) -> Audited:
    mission, head = job_context.run_spec.mission, job_context.briefing.start
    broken = await regressed(job_context, head, job.rechecks)
    # A review of a branch with broken features would be paid for again once they are mended.
    is_short = not mission.done_when and any(
        r.task.steps and r.task.id in broken for r in job.rechecks
    )
    if is_short or not (mission.done_when or job.review):
        return Audited(regressed=broken)
    async with job_context.workspace(head, "fresh") as workspace:
        unmet = None
        if mission.done_when:
            unmet = await workspace.require("done_when command", "check", mission.done_when)
        if not (job.review and mission.judge.model):
            return Audited(unmet, regressed=broken)

        await workspace.restore(head)
        caller = await choice(job_context)
        work = Change(job_context.run_spec.source.base, head)
        stat = (await blocking(job_context.cache.diff, work, "--stat=120")).decode(errors="replace")
        space = caller.room // 6
        prompt = joined(
            section(f"Tasks up to iteration {job.iteration}", clip(job.notes, space)),
            section(f"What has changed since {work.base}", fenced(clip(stat, space))),
            section("Not met", joined(unmet.reason, fenced(shorten(unmet.output, space))))
            if unmet
            else "",
        )
        return Audited(
            unmet, await opinion(job_context, workspace, caller, "audit", prompt), broken
        )
