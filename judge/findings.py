"""Checks that changes have removed their findings, with one run of the command for many of them."""

from collections.abc import Sequence

from msgspec.structs import replace

from common.base.text import count, some
from common.base.threads import blocking
from common.domain.mission.task import Change, Finding, Refused, Rejection, Task
from common.domain.protocol.jobs import Candidate, Counted, FindingsJob
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.findings_command import findings_in, listed
from judge.gate.stack import stack
from judge.tampering.detection import inspect

Changes = Sequence[tuple[Task, Change]]


async def count_findings(job_context: JobContext, job: FindingsJob) -> Counted:
    run_spec, cache = job_context.run_spec, job_context.cache
    await job_context.fetch(job_context.briefing.start)
    await job_context.bundles.fetch_changes([c for _, c in job.changes if not c.empty], None)

    def breaking_rules() -> dict[str, Rejection]:
        """Such a change could hide the findings of the others."""
        seen = ((t, inspect(cache, run_spec, t, c, cache.edits(c))) for t, c in job.changes)
        return {task.id: found.rejection for task, found in seen if found.rejection}

    refused = await blocking(breaking_rules)
    rest = [(task, change) for task, change in job.changes if task.id not in refused]
    return Counted(refused | await _refusals(job_context, job_context.briefing.start, rest))


async def _findings_at(job_context: JobContext, commit: str) -> list[Finding]:
    async with job_context.workspace(commit, "clean") as workspace:
        return await findings_in(workspace)


async def _refusals(job_context: JobContext, onto: str, changes: Changes) -> dict[str, Rejection]:
    if not changes:
        return {}
    candidates = [Candidate(task.id, task.title, change) for task, change in changes]
    run_spec, cache = job_context.run_spec, job_context.cache
    stacked = await blocking(stack, cache, run_spec, onto, candidates, 0, squash=True)
    refused: dict[str, Rejection] = {}
    for task, change in (pair for pair in changes if pair[0].id in stacked.conflicts):
        refused |= await _refusals(job_context, change.base, [(task, change)])
    if not (changes := [pair for pair in changes if pair[0].id not in stacked.conflicts]):
        return refused
    try:
        found = await _findings_at(job_context, stacked.head)
    except Refused as error:
        # A change has broken the command or its set-up, unless this raises too and halts the run.
        await _findings_at(job_context, onto)
        if len(changes) == 1:
            return refused | {changes[0][0].id: replace(error.rejection, cause="check")}
        for half in (changes[: len(changes) // 2], changes[len(changes) // 2 :]):
            refused |= await _refusals(job_context, onto, half)
        return refused

    by_path: dict[str, list[Finding]] = {}
    for finding in found:
        by_path.setdefault(finding.path, []).append(finding)
    has_new_rule = False
    for task, _ in changes:
        if left := [finding for path in task.paths for finding in by_path.get(path, ())]:
            paths = tuple(dict.fromkeys(finding.path for finding in left))
            reason = (
                f"planner.findings still reports {count(len(left), 'finding')} in {some(paths)}"
            )
            refused[task.id] = Rejection("check", reason, listed(left), paths)
            has_new_rule |= not {f.rule for f in left} <= {f.rule for f in task.findings}
    # After a syntax error, a compiler or mypy says nothing of the other files.
    if has_new_rule:
        clean = [pair for pair in changes if pair[0].id not in refused]
        refused |= await _refusals(job_context, onto, clean)
    return refused
