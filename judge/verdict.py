"""The verdict on one change. Cheap tests come first, and a model can only add a refusal."""

import os
from collections.abc import Sequence
from contextlib import nullcontext

from msgspec.structs import replace

from common.base.text import one_line, some
from common.base.threads import blocking
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.scope import patterns, within
from common.domain.mission.task import Rejection, Task
from common.domain.protocol.jobs import Accept, JudgeJob, Retry, Verdict
from common.git.trees import TreeEdit, edited
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.find_command import advice_on_absent
from judge.gate.baseline import Baseline
from judge.gate.baseline_store import baseline_of
from judge.gate.gate_run import run_gate_in
from judge.gate.retest import retest_for
from judge.gate.room import take_room
from judge.review.review import review_change
from judge.tampering.detection import Inspection, inspect
from judge.task_check import check_once, check_twice


async def verdict(job_context: JobContext, job: JudgeJob) -> Verdict:
    run_spec, task, change = job_context.run_spec, job.task, job.change
    mission, check = run_spec.mission, run_spec.check(task)
    await job_context.fetch(change.commit)

    def look() -> tuple[list[TreeEdit], Inspection]:
        edits = job_context.cache.edits(change)
        if absent := _absent_paths(job_context, job, edits):
            return edits, Inspection(absent)
        return edits, inspect(job_context.cache, run_spec, task, change, edits)

    edits, inspection = await blocking(look)
    if inspection.rejection:
        return Retry(inspection.rejection)

    # An unchanged tree needs a reviewer only where no check can say that it is right as it is.
    in_doubt = change.empty and (not (check or job.counted) or bool(task.steps))
    needs_review = not change.empty or (in_doubt and job.by_model) or bool(task.check_repair)
    reviewed = bool(mission.judge.model) and needs_review
    if task.check_repair and not reviewed:
        return Retry(Rejection("check", "its check was repaired, with no judge.model to consent"))
    unchanged = in_doubt and not (check or reviewed) and (job.retried or task.steps)
    if unchanged or (change.empty and task.kind == "repair"):
        return Retry(Rejection("unchanged", "the attempt changed nothing"))
    if not job.passed_gate:
        if inspection.gate_edits and (cheat := await _needs_edits(job_context, job, inspection)):
            return Retry(cheat)
        if idle := await _proves_nothing(job_context, job, edits):
            return Retry(idle)

    accepted = Accept(
        ("check",) if check or job.counted else (),
        uninstalled=inspection.uninstalled,
        deleted_tests=inspection.deleted_tests,
    )
    waits = reviewed and (job.gate_first or await _breaks_again(job_context, job))
    if check or (reviewed and not waits):
        async with job_context.workspace(change.commit, "clean") as workspace:
            if check and (failure := await check_twice(workspace, task, check, job.attempt)):
                return Retry(failure)
            if reviewed and not waits:
                # The reviewer sees the change itself, and not what the check did to the files.
                await workspace.restore(change.commit)
                opinion = await review_change(job_context, workspace, job)
                if not isinstance(opinion, Accept):
                    return opinion
                accepted = replace(
                    accepted,
                    verified=(*accepted.verified, "review"),
                    reason=opinion.reason,
                    by=opinion.by,
                    unverified=opinion.unverified,
                )
    if waits:
        return replace(accepted, unreviewed=True)
    return replace(accepted, guarded=_guarded(run_spec, task, edits))


def _guarded(run_spec: RunSpec, task: Task, edits: list[TreeEdit]) -> tuple[str, ...]:
    """A person who approved the plan has not approved the paths that a worker added to it."""
    approval = run_spec.mission.approval
    added = (*task.widened, *task.repaired_files) if approval.plan else ()
    changed, guards = (os.fsdecode(edit.path) for edit in edits), patterns(approval.paths)
    return tuple(one_line(p) for p in changed if guards.match_file(p) or within(p, added))


def _absent_paths(
    job_context: JobContext, job: JudgeJob, edits: list[TreeEdit]
) -> Rejection | None:
    """Work on a path that exists neither before nor after has done nothing."""
    run_spec, task, change = job_context.run_spec, job.task, job.change
    commits = (change.commit, change.base, run_spec.source.base)
    absent = [p for p in task.paths if not any(job_context.cache.entry(c, p) for c in commits)]
    if task.kind == "group":
        # A worker that edits other files has taken the "paths" for names of its own.
        is_idle = all(within(os.fsdecode(edit.path), task.paths) for edit in edits)
    else:
        is_idle = change.empty and len(absent) == len(task.paths) and not run_spec.check(task)
    if not (absent and is_idle):
        return None
    reason = f"there is no {some([one_line(path) for path in absent])}, before or after the attempt"
    if run_spec.mission.planner.find:
        reason += f". {advice_on_absent(absent)}"
    return Rejection("unchanged", reason, suspects=tuple(absent))


async def _proves_nothing(
    job_context: JobContext, job: JudgeJob, edits: list[TreeEdit]
) -> Rejection | None:
    """A repaired check is tried as repaired, without the rest of the change."""
    rest = [edit for edit in edits if os.fsdecode(edit.path) not in job.task.repaired_files]
    if rest and (check := job_context.run_spec.proof(job.task)):
        before = job.change.base if rest == edits else await _without(job_context, job, rest)
        async with job_context.workspace(before, "clean") as workspace:
            if not await check_once(workspace, job.task, check, job.attempt):
                return Rejection("check", "its check passes without the change, so proves nothing")
    return None


async def _without(job_context: JobContext, job: JudgeJob, edits: Sequence[TreeEdit]) -> str:
    """A commit of the change with these edits undone."""
    objects, change = job_context.cache.objects, job.change
    undo = [TreeEdit(edit.path, edit.new, edit.old) for edit in edits]
    tree = await blocking(edited, objects, objects.tree_of(change.commit), undo)
    commit = objects.write_commit(tree, change.base, job_context.run_spec.source.author, 0, job.id)
    job_context.cache.mark_complete(commit)
    return commit


async def _breaks_again(job_context: JobContext, job: JudgeJob) -> bool:
    """Whether a probe shows the failure for which the gate refused an earlier attempt."""
    if not job.broke:
        return False
    cache, state = job_context.cache, await job_context.state()

    def read(path: str) -> str:
        return cache.text(cache.entry(job.change.base, path))

    if not (retest := await blocking(retest_for, job_context.run_spec.mission.judge, read)):
        return False
    with await take_room(job_context.run, state.merging.room(state.mission), None) or nullcontext():
        async with job_context.workspace(job.change.commit, "fresh") as workspace:
            return bool((await retest.probe(workspace, job.broke)).failed)


async def _needs_edits(
    job_context: JobContext, job: JudgeJob, inspection: Inspection
) -> Rejection | None:
    """Run the gate as it was before, on the rest of the change."""
    change, gate_edits = job.change, inspection.gate_edits
    commit = await _without(job_context, job, gate_edits)
    state = await job_context.state_once_sound()
    own = (x for x in state.landings if (x.head, x.gate) == (change.base, state.gate_version))
    landing = next(own, None)

    async def baseline() -> Baseline | None:
        """A later head has tests that this tree cannot have, so only its known failures count."""
        found = await baseline_of(job_context, (landing or state.landings[-1]).baseline)
        found = found and found.without(inspection.deleted_tests)
        return replace(found, passing=()) if found and not landing else found

    with await take_room(job_context.run, state.merging.room(state.mission), None) or nullcontext():
        # A tree must fail twice before a change is blamed.
        for _ in range(2):
            ran = await run_gate_in(job_context.workspace(commit, "fresh"), baseline)
            if not (failure := ran.result.failure):
                break
    if failure is None:
        return None
    names = some([one_line(os.fsdecode(edit.path)) for edit in gate_edits])
    reason = (
        f"without its edit of the gate's own configuration ({names}), {failure.reason}. "
        "If that edit is meant, name the file in judge.relax"
    )
    return Rejection("gaming", reason, failure.output)
