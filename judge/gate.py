"""Stacks changes on the head, one commit each, and runs the gate on the result."""

import time

from msgspec.structs import replace

from common.agent.prompt import describe_task
from common.assignment import Assignment
from common.jobs import Candidate, Gated, GateJob
from common.threads import blocking
from common.workspace import Unprepared
from judge.stack import stack
from judge.standards import keep_standard, standard_at
from judge.trial import NAMES_KEPT, Trial, run_gate


async def gate(assignment: Assignment, job: GateJob) -> Gated:
    for commit in (job.onto, *(candidate.change.commit for candidate in job.candidates)):
        await assignment.fetch(commit)
    outdated = [c.task for c in job.candidates if not await _still_holds(assignment, job, c)]
    current = [c for c in job.candidates if c.task not in outdated]
    head, commits, conflicts, redundant = await blocking(
        stack, assignment.cache, assignment.charter, job.onto, current, int(time.time())
    )
    stacked = Gated(True, head, commits, (*outdated, *conflicts), redundant)
    if job.candidates and not stacked.commits:
        return stacked

    before = await standard_at(assignment, job.onto) if job.candidates else None
    began = time.monotonic()
    try:
        async with assignment.bench(stacked.head, "fresh") as bench:
            failure, failing, standard, _ = await run_gate(
                bench, before, sets_baseline=not job.candidates
            )
    except Unprepared as error:
        # A change can break the set-up as surely as it can break a test.
        failure, failing, standard, _ = Trial(error.rejection)
    gated = replace(stacked, seconds=time.monotonic() - began, failing=failing)
    if failure:
        return replace(gated, passed=False, reason=failure.reason, output=failure.output)
    await assignment.bundles.send(gated.head, job.onto)
    if standard:
        await keep_standard(assignment, gated.head, standard)
    return replace(gated, failing=standard.known[:NAMES_KEPT]) if standard else gated


async def _still_holds(assignment: Assignment, job: GateJob, candidate: Candidate) -> bool:
    """A change can apply cleanly to a new base and yet no longer do its task there."""
    charter, task = assignment.charter, candidate.recheck
    if task is None or not (check := charter.check(task)):
        return True
    alone = await blocking(stack, assignment.cache, charter, job.onto, [candidate], 0)
    if alone.conflicts:
        return True  # Stacking finds that out too.
    try:
        async with assignment.bench(alone.head, "clean") as bench:
            bench.announce(task, 1, describe_task(charter, task))
            return await bench.require("check", "check", check, task.paths) is None
    except Unprepared:
        return False
