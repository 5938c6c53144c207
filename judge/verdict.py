"""The verdict on one change. Cheap tests come first, and a model can only add a refusal."""

import os
from contextlib import nullcontext
from typing import Literal

from msgspec.structs import replace

from common.agent.prompt import describe_mission, describe_task, joined
from common.assignment import Assignment
from common.bench import Bench
from common.git.trees import Edit, edited
from common.jobs import Accept, JudgeJob, Retry, Verdict
from common.scope import patterns
from common.task import Rejection
from common.text import one_line, some
from common.threads import blocking
from judge.baseline import Baseline
from judge.baseline_store import baseline_of
from judge.fair_play import Finding, inspect
from judge.gate_run import run_gate_in
from judge.review import review_change
from judge.room import take_room


async def verdict(assignment: Assignment, job: JudgeJob) -> Verdict:
    charter, task, change = assignment.charter, job.task, job.change
    mission, check = charter.mission, charter.check(task)
    await assignment.fetch(change.commit)

    def look() -> tuple[list[Edit], Finding]:
        edits = assignment.cache.edits(change)
        return edits, inspect(assignment.cache, charter, task, change.base, edits)

    edits, finding = await blocking(look)
    if finding.rejection:
        return Retry(finding.rejection)

    # An unchanged tree needs a reviewer only where no check can say that it is right as it is.
    in_doubt = change.empty and (not check or bool(task.steps))
    reviewed = bool(mission.judge.model) and (not change.empty or (in_doubt and job.by_model))
    unchanged = in_doubt and not (check or reviewed) and (job.retried or task.steps)
    if unchanged or (change.empty and task.kind == "repair"):
        return Retry(Rejection("unchanged", "the attempt changed nothing"))
    if finding.gate_edits and (cheat := await _needs_edits(assignment, job, finding.gate_edits)):
        return Retry(cheat)
    if not change.empty and (idle := await _proves_nothing(assignment, job)):
        return Retry(idle)

    verified: list[Literal["check", "review"]] = []
    reason, by = "", None
    if check or reviewed:
        async with assignment.bench(change.commit, "clean") as bench:
            if check:
                # A check that fails is run again before the change is blamed.
                if await _check(bench, job, check) and (
                    failure := await _recheck(bench, job, check)
                ):
                    return Retry(failure)
                verified.append("check")
            if reviewed:
                # The reviewer sees the change itself, and not what the check did to the files.
                await bench.restore(change.commit)
                opinion = await review_change(assignment, bench, task, change)
                if not isinstance(opinion, Accept):
                    return opinion
                verified.append("review")
                reason, by = opinion.reason, opinion.by
    changed, guards = (os.fsdecode(edit.path) for edit in edits), patterns(mission.approval.paths)
    guarded = tuple(one_line(path) for path in changed if guards.match_file(path))
    return Accept(tuple(verified), reason, guarded, by)


async def _check(bench: Bench, job: JudgeJob, check: str) -> Rejection | None:
    prompt = joined(describe_mission(bench.charter), describe_task(bench.charter, job.task))
    bench.announce(job.task, job.attempt, prompt)
    return await bench.require("check", "check", check, job.task.paths)


async def _recheck(bench: Bench, job: JudgeJob, check: str) -> Rejection | None:
    await bench.start_over()
    return await _check(bench, job, check)


async def _proves_nothing(assignment: Assignment, job: JudgeJob) -> Rejection | None:
    if check := assignment.charter.proof(job.task):
        async with assignment.bench(job.change.base, "clean") as bench:
            if not await _check(bench, job, check):
                return Rejection("check", "its check passes without the change, so proves nothing")
    return None


async def _needs_edits(
    assignment: Assignment, job: JudgeJob, gate_edits: tuple[Edit, ...]
) -> Rejection | None:
    """Run the gate as it was before, on the rest of the change."""
    objects, change = assignment.cache.objects, job.change
    undo = [Edit(edit.path, edit.new, edit.old) for edit in gate_edits]
    tree = await blocking(edited, objects, objects.tree_of(change.commit), undo)
    commit = objects.write_commit(tree, change.base, assignment.charter.source.author, 0, job.id)
    assignment.cache.mark_complete(commit)
    state = await assignment.state_once_sound()
    own = (x for x in state.landings if (x.head, x.gate) == (change.base, state.gate_version))
    landing = next(own, None)

    async def baseline() -> Baseline | None:
        """A later head has tests that this tree cannot have, so only its known failures count."""
        found = await baseline_of(assignment, (landing or state.landings[-1]).baseline)
        return replace(found, passing=()) if found and not landing else found

    with await take_room(assignment.run, state.merging.room(state.mission), None) or nullcontext():
        # A tree must fail twice before a change is blamed.
        for _ in range(2):
            ran = await run_gate_in(assignment.bench(commit, "fresh"), baseline)
            if not (failure := ran.trial.failure):
                break
    if failure is None:
        return None
    names = some([one_line(os.fsdecode(edit.path)) for edit in gate_edits])
    reason = (
        f"without its edit of the gate's own configuration ({names}), {failure.reason}. "
        "If that edit is meant, name the file in judge.relax"
    )
    return Rejection("gaming", reason, failure.output)
