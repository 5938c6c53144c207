"""Lets an attempt begin with the change that was last refused."""

import os

from common.base.threads import blocking
from common.domain.mission.run_spec import NOBODY
from common.domain.mission.scope import within
from common.domain.mission.task import Change, Setback
from common.domain.protocol.jobs import WorkJob
from common.git.merge import merged
from common.git.trees import Conflict, edited
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.workspace import Workspace

# A change that broke a rule, or whose author lost its way, is nothing to build on.
_CARRIED_ON = ("check", "gate", "review", "command")


def last_refused(job: WorkJob) -> Setback | None:
    """A crash or a failed set-up in between refused no change."""
    kept = (s for s in reversed(job.setbacks) if s.rejection.cause not in ("crash", "setup"))
    return next(kept, None)


async def carry_on(job_context: JobContext, job: WorkJob, workspace: Workspace) -> bool:
    """Put it in the files. False if the rung starts clean, or the change no longer fits."""
    latest = last_refused(job)
    if not (latest and latest.change and latest.rejection.cause in _CARRIED_ON):
        return False
    if latest.change.empty or not job_context.run_spec.rung(job.task, job.rung).continues:
        return False
    await job_context.fetch(latest.change.commit)
    start = workspace.worktree.base
    if not (commit := await blocking(_on_top_of, job_context, job, latest.change, start)):
        return False
    await job_context.bundles.send(commit, start)
    await workspace.restore(commit)
    return True


def _on_top_of(job_context: JobContext, job: WorkJob, change: Change, start: str) -> str | None:
    cache, objects = job_context.cache, job_context.cache.objects

    def commit(tree: bytes, parent: str) -> str:
        made = objects.write_commit(tree, parent, NOBODY, 0, f"{job_context.run} {job.id}")
        cache.mark_complete(made)
        return made

    try:
        # A part of a task that was split gets only its own share.
        if job_context.run_spec.trespass(cache.changed(change), job.task):
            own = [
                edit
                for edit in cache.edits(change)
                if within(path := os.fsdecode(edit.path), job.task.paths)
                and not job_context.run_spec.trespass([path], job.task)
            ]
            share = edited(objects, objects.tree_of(change.base), own)
            change = Change(change.base, commit(share, change.base))
        tree = merged(cache, objects.tree_of(start), change)
    except Conflict:
        return None
    return None if tree == objects.tree_of(start) else commit(tree, start)
