"""Stacks changes on the head, one commit each, and runs the gate on the result."""

import time

from msgspec.structs import replace

from common.agent.prompt import describe_task
from common.assignment import Assignment
from common.charter import Charter
from common.git.cache import Cache
from common.git.trees import Conflict, edited
from common.jobs import Candidate, Gated, GateJob
from common.quiet import quiet
from common.text import one_line
from common.threads import blocking
from common.workspace import Unprepared
from judge.standards import keep_standard, standard_at
from judge.trial import NAMES_KEPT, Trial, run_gate

SUBJECT_LENGTH = 72


async def gate(assignment: Assignment, job: GateJob) -> Gated:
    for commit in (job.onto, *(candidate.change.commit for candidate in job.candidates)):
        await assignment.fetch(commit)
    outdated = [c.task for c in job.candidates if not await _still_holds(assignment, job, c)]
    current = replace(job, candidates=tuple(c for c in job.candidates if c.task not in outdated))
    stacked = await blocking(stack, assignment.cache, assignment.charter, current, int(time.time()))
    stacked = replace(stacked, conflicts=(*outdated, *stacked.conflicts))
    if job.candidates and not stacked.commits:
        return stacked

    before = await standard_at(assignment, job.onto) if job.candidates else None
    began = time.monotonic()
    try:
        async with assignment.bench(stacked.head, "fresh") as bench:
            failure, failing, standard = await run_gate(bench, before)
    except Unprepared as error:
        # A change can break the set-up as surely as it can break a test.
        failure, failing, standard = Trial(error.rejection)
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
    alone = await blocking(
        stack, assignment.cache, charter, replace(job, candidates=(candidate,)), 0
    )
    if alone.conflicts:
        return True  # Stacking finds that out too.
    try:
        async with assignment.bench(alone.head, "clean") as bench:
            bench.announce(task, 1, describe_task(charter, task))
            return await bench.require("check", "check", check, task.paths) is None
    except Unprepared:
        return False


def stack(cache: Cache, charter: Charter, job: GateJob, now: int) -> Gated:
    if not job.candidates:
        return Gated(True, job.onto)
    objects, head = cache.objects, job.onto
    tree = objects.tree_of(head)
    commits, conflicts, redundant = [], [], []
    for candidate in job.candidates:
        try:
            merged = edited(objects, tree, cache.edits(candidate.change))
        except Conflict:
            conflicts.append(candidate.task)
            continue
        if merged == tree:
            redundant.append(candidate.task)
            continue
        message = _message(charter, candidate)
        tree, head = merged, objects.write_commit(merged, head, charter.source.author, now, message)
        commits.append((candidate.task, head))
    cache.mark_complete(head)
    return Gated(True, head, tuple(commits), tuple(conflicts), tuple(redundant))


def _message(charter: Charter, candidate: Candidate) -> str:
    mission = charter.mission
    subject = one_line(f"{mission.name}: {candidate.title}", SUBJECT_LENGTH)
    words = f"{subject}\n\n{one_line(mission.goal, 500)}"
    # On a forge, "@name" in a commit notifies somebody, and "fixes #1" closes an issue.
    words = quiet(words) if mission.pull_request or mission.repo.push else words
    return f"{words}\n\nNightcrew-Task: {one_line(candidate.task)}"
