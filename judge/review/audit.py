"""The check of the branch against the goal, at the end of an iteration."""

from common.agent import toolbox
from common.agent.prompt import fenced, joined, section
from common.base.text import clip, count
from common.base.threads import blocking
from common.domain.mission.task import Change, Rejection
from common.domain.protocol.jobs import Audited, AuditJob
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.find_command import BadListing
from common.runtime.workspaces.findings_command import by_rule, findings_in, listed
from common.runtime.workspaces.workspace import Workspace
from common.test_runners.evidence import shorten
from judge.review.review import Question, choice, opinion
from judge.task_check import regressed

# Reading one of this many bytes costs less than the call that would ask for it.
SMALL_DIFF = 12_000


async def audit(job_context: JobContext, job: AuditJob) -> Audited:
    mission, head = job_context.run_spec.mission, job_context.briefing.start
    broken = await regressed(job_context, head, job.rechecks)
    # A review of a branch with broken features would be paid for again once they are mended.
    is_short = not mission.has_goal_test and any(
        r.task.steps and r.task.id in broken for r in job.rechecks
    )
    if is_short or not (mission.has_goal_test or job.review):
        return Audited(regressed=broken)
    async with job_context.workspace(head, "fresh") as workspace:
        unmet, findings = (
            await _findings_left(workspace) if mission.planner.findings else (None, None)
        )
        if mission.done_when and not unmet:
            unmet = await workspace.require("done_when command", "check", mission.done_when)
        if not (job.review and mission.judge.model):
            return Audited(unmet, None, broken, findings)

        await workspace.restore(head)
        caller = await choice(job_context)
        work = Change(job_context.run_spec.source.base, head)
        stat = (await blocking(job_context.cache.diff, work, "--stat=120")).decode(errors="replace")
        space = caller.room // 6
        prompt = joined(
            section(f"Tasks up to iteration {job.iteration}", clip(job.notes, space)),
            section(f"What has changed, as in `git diff {work.base}`", fenced(clip(stat, space))),
            _done_when(mission.done_when, unmet, space),
        )

        async def opening() -> str:
            diff = await blocking(job_context.cache.diff, work)
            shown = workspace.secrets.mask(diff.decode(errors="replace"))
            return (
                section("The whole diff", fenced(shown))
                if len(diff) <= min(space, SMALL_DIFF)
                else ""
            )

        question = Question("audit", prompt, "audit", toolbox.bash(workspace), opening)
        verdict = await opinion(job_context, workspace, caller, question)
        return Audited(unmet, verdict, broken, findings)


async def _findings_left(workspace: Workspace) -> tuple[Rejection | None, dict[str, int] | None]:
    try:
        left = await findings_in(workspace)
    except BadListing as error:
        return error.rejection, None
    reason = f"planner.findings still reports {count(len(left), 'finding')}"
    return Rejection("check", reason, listed(left)) if left else None, by_rule(left)


def _done_when(command: str | None, unmet: Rejection | None, space: int) -> str:
    if unmet:
        return section("Not met", joined(unmet.reason, fenced(shorten(unmet.output, space))))
    return section("The user's test of the goal, done_when, has passed", fenced(command or ""))
