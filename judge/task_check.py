"""Runs a task's own check: on its change, on a new base, and on the branch at the end."""

from collections.abc import Sequence

from msgspec.structs import replace

from common.agent.prompt import describe_mission, describe_task, joined
from common.base.threads import blocking
from common.domain.mission.task import Rejection, Task
from common.domain.protocol.jobs import Recheck
from common.git.cache import Cache
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.workspace import Workspace

# No more of the checks that only warn are run once so many have failed.
MOST_WARNINGS = 20


async def check_once(
    workspace: Workspace, task: Task, check: str, attempt: int = 1
) -> Rejection | None:
    prompt = joined(describe_mission(workspace.run_spec), describe_task(workspace.run_spec, task))
    workspace.announce(task, attempt, prompt)
    return await workspace.require("check", "check", check, task.paths)


async def check_twice(
    workspace: Workspace, task: Task, check: str, attempt: int = 1
) -> Rejection | None:
    """A check that fails is run again before anything is blamed."""
    if not await check_once(workspace, task, check, attempt):
        return None
    await workspace.start_over()
    return await check_once(workspace, task, check, attempt)


async def regressed(
    job_context: JobContext, head: str, rechecks: Sequence[Recheck]
) -> dict[str, Rejection]:
    """The tasks whose checks fail on `head`. Of plain tasks that share a check, only the first."""
    run_spec, cache = job_context.run_spec, job_context.cache
    await job_context.fetch(head)
    due: dict[object, tuple[Task, str]] = {}
    for recheck in rechecks:
        task, check = recheck.task, run_spec.check(recheck.task)
        await job_context.fetch(recheck.passed_on)
        if check is not None and await blocking(_has_changed, cache, recheck, check, head):
            own = task.steps or "{paths}" in check or "NIGHTCREW_" in check
            due.setdefault((check, own and task.id), (task, check))
    failures: dict[str, Rejection] = {}
    if not due:
        return failures
    async with job_context.workspace(head, "clean") as workspace:
        for task, check in due.values():
            if not task.steps and len(failures) >= MOST_WARNINGS:
                continue
            if failure := await check_twice(workspace, task, check):
                reason = f"it was done, but on the branch as it is now, {failure.reason}"
                failures[task.id] = replace(failure, reason=reason, job=job_context.job.id)
            await workspace.start_over()
    return failures


def _has_changed(cache: Cache, recheck: Recheck, check: str, head: str) -> bool:
    then, paths = recheck.passed_on, recheck.task.paths
    if paths and "{paths}" in check:
        return any(cache.entry(then, path) != cache.entry(head, path) for path in paths)
    return cache.objects.tree_of(then) != cache.objects.tree_of(head)
