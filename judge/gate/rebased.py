"""A change can apply cleanly to a new base and yet no longer do its task there."""

from collections.abc import Sequence

from common.base.threads import blocking
from common.domain.mission.task import Refused
from common.domain.protocol.jobs import Candidate, GateJob
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.find_command import found_paths
from common.runtime.workspaces.pool import Unprepared
from judge.gate.stack import stack
from judge.task_check import check_once


async def outdated_in(job_context: JobContext, job: GateJob) -> list[str]:
    """The tasks that have to be done again."""
    if not (moved := [candidate for candidate in job.candidates if candidate.recheck]):
        return []
    wanted = await _wanted_again(job_context, job, moved)
    return [c.task for c in moved if c.task in wanted or await _fails_check(job_context, job, c)]


async def _wanted_again(
    job_context: JobContext, job: GateJob, moved: Sequence[Candidate]
) -> set[str]:
    """Ask the source of tasks about their files, as they would be with these changes in."""
    run_spec, cache, mission = job_context.run_spec, job_context.cache, job_context.run_spec.mission
    listings: dict[str, set[str] | None] = {}

    async def lists(commit: str, path: str) -> bool:
        """A glob or a task file lists a path whatever it holds, as must a `find` that fails."""
        if commit not in listings:
            listings[commit] = await _listing(job_context, commit)
        listing = listings[commit]
        return listing is None or path in listing

    whole = (await blocking(stack, cache, run_spec, job.onto, job.candidates, 0, squash=True)).head
    by_hand = not mission.planner.searches
    wanted = set()
    for candidate in moved:
        task, former = candidate.recheck, candidate.former
        # A model's work on a task that somebody wrote is not paid for again on a mere suspicion.
        if not (task and former) or (by_hand and any(rung.spends_on for rung in mission.worker)):
            continue
        for commit in (former.base, former.commit):
            await job_context.fetch(commit)
        for path in task.paths:
            if not await lists(whole, path):
                continue
            known = (cache.entry(commit, path) for commit in (former.base, former.commit))
            edited = cache.entry(run_spec.source.base, path) not in known
            # Where the source lists finished files too, a check has the last word.
            if (edited and not run_spec.check(task)) or not await lists(former.commit, path):
                wanted.add(candidate.task)
    return wanted


async def _listing(job_context: JobContext, commit: str) -> set[str] | None:
    if not (command := job_context.run_spec.mission.planner.find):
        return None
    tracked = await blocking(job_context.cache.tracked, commit)
    try:
        async with job_context.workspace(commit, "clean") as workspace:
            return set((await found_paths(workspace, command, tracked)).paths)
    except Refused:
        return None


async def _fails_check(job_context: JobContext, job: GateJob, candidate: Candidate) -> bool:
    run_spec, task = job_context.run_spec, candidate.recheck
    if task is None or not (check := run_spec.check(task)):
        return False
    alone = await blocking(stack, job_context.cache, run_spec, job.onto, [candidate], 0)
    if alone.conflicts:
        return False  # Stacking finds that out too.
    try:
        async with job_context.workspace(alone.head, "clean") as workspace:
            return await check_once(workspace, task, check) is not None
    except Unprepared:
        return True
