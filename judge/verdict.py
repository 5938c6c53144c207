"""The verdict on one change. Cheap tests come first, and a model can only add a refusal."""

from typing import Literal

from common.agent.prompt import describe_mission, describe_task, joined
from common.assignment import Assignment
from common.bench import Bench
from common.jobs import Accept, JudgeJob, Retry, Verdict
from common.scope import patterns, trespass
from common.task import Rejection
from common.text import one_line
from common.threads import blocking
from judge.review import review_change


async def verdict(assignment: Assignment, job: JudgeJob) -> Verdict:
    charter, task, change = assignment.charter, job.task, job.change
    mission, check = charter.mission, charter.check(task)
    await assignment.fetch(change.commit)
    changed = await blocking(assignment.cache.changed, change)
    # The skeleton is what brings the scaffold's protected files into being.
    protect = (
        (*mission.repo.protect, *charter.sealed) if task.kind == "skeleton" else charter.protect
    )
    if overstep := trespass(changed, task, mission.repo.allow, protect):
        return Retry(overstep)

    # An unchanged tree needs a reviewer only where no check can say that it is right as it is.
    unproven = change.empty and not check
    reviewed = bool(mission.judge.model) and (not change.empty or (unproven and job.by_model))
    if unproven and not reviewed and (job.retried or task.steps):
        return Retry(Rejection("unchanged", "the attempt changed nothing"))

    verified: list[Literal["check", "review"]] = []
    reason = ""
    if check or reviewed:
        async with assignment.bench(change.commit, "clean") as bench:
            prompt = joined(describe_mission(charter), describe_task(charter, task))
            bench.announce(task, job.attempt, prompt)
            if check:
                if failure := await bench.require("check", "check", check, task.paths):
                    return Retry(failure)
                verified.append("check")
            if reviewed:
                opinion = await _reviewed(assignment, job, bench)
                if not isinstance(opinion, Accept):
                    return opinion
                verified.append("review")
                reason = opinion.reason
    guarded = (one_line(p) for p in changed if patterns(mission.approval.paths).match_file(p))
    return Accept(tuple(verified), reason, tuple(guarded))


async def _reviewed(assignment: Assignment, job: JudgeJob, bench: Bench) -> Verdict:
    # The reviewer sees the change itself, and not whatever the check did to the files.
    await bench.restore(job.change.commit)
    return await review_change(assignment, bench, job.task, job.change)
