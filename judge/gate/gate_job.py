"""Does a gate job: stacks its changes, and runs the gate or a probe on the result."""

import os
import time
from collections import Counter
from collections.abc import Mapping

from msgspec.structs import replace

from common.base.text import uncoloured
from common.base.threads import blocking
from common.domain.protocol.jobs import NAMES_KEPT, Gated, GateJob, ProbeTally
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.pool import Unprepared
from judge.gate import clues
from judge.gate.baseline import Baseline
from judge.gate.baseline_store import baseline_of, keep_baseline
from judge.gate.gate_run import GateExecution, run_gate_in
from judge.gate.rebased import outdated_in
from judge.gate.retest import Retest, retest_for
from judge.gate.stack import stack

# The least that a first batch waits for the base's run beside it.
_BASELINE_SECONDS = 30.0


async def gate(job_context: JobContext, job: GateJob) -> Gated:
    await job_context.fetch(job.onto)
    changes = [candidate.change for candidate in job.candidates]
    await job_context.bundles.fetch_changes(changes, job.batch)
    outdated = await outdated_in(job_context, job)
    current = [c for c in job.candidates if c.task not in outdated]
    cache, run_spec = job_context.cache, job_context.run_spec
    head, commits, collisions, redundant = await blocking(
        stack, cache, run_spec, job.onto, current, job.at, squash=bool(job.tests)
    )
    stacked = Gated(True, head, commits, (*outdated, *collisions), redundant, collisions=collisions)
    if job.purpose == "stack" or (job.candidates and not commits):
        await job_context.bundles.send(head, job.onto)
        return stacked

    def read(path: str) -> str:
        return cache.contents(job.onto, path).decode("utf-8-sig", "replace")

    retest = await blocking(retest_for, run_spec.mission.judge, read)
    if job.tests:
        return await _probe(job_context, job, replace(stacked, commits=()), retest)
    gated = await _run_whole(job_context, job, stacked, retest)
    # Whoever has the head has their bases too, unless they were made before a rebase.
    if not (gated.passed or job.batch or any(c.recheck for c in job.candidates)):
        await job_context.bundles.send_batch(job.id, changes)
    return gated


async def _run_whole(
    job_context: JobContext, job: GateJob, stacked: Gated, retest: Retest | None
) -> Gated:
    began = time.monotonic()

    async def baseline() -> Baseline | None:
        patience = max(_BASELINE_SECONDS, time.monotonic() - began)
        found = await baseline_of(job_context, job.baseline, patience)
        return found and found.without([name for c in job.candidates for name in c.deleted_tests])

    checkout = job_context.workspace(stacked.head, "fresh")
    ran = await run_gate_in(checkout, None if job.purpose == "prove" else baseline, retest)
    unconfined = (await job_context.sandbox()).kind == "none"
    gated = replace(stacked, seconds=ran.seconds, failing=ran.result.failing, unconfined=unconfined)
    if outcome := ran.outcome:
        gated = replace(
            gated,
            began=ran.ended - outcome.seconds,
            ended=ran.ended,
            cores=outcome.cores,
            memory_mb=outcome.memory_mb,
            crowded=outcome.crowded,
        )
    if failure := ran.result.failure:
        gated = replace(gated, passed=False, reason=failure.reason, output=failure.output)
        return await blocking(_with_clues, job_context, job, gated, ran, bool(retest))
    await job_context.bundles.send(gated.head, job.onto)
    kept = ran.result.baseline
    await keep_baseline(job_context, kept)
    return replace(gated, failing=kept.known[:NAMES_KEPT] if kept else ())


def _with_clues(
    job_context: JobContext, job: GateJob, gated: Gated, ran: GateExecution, probed: bool
) -> Gated:
    edits = job_context.cache.remembered_edits
    paths = {c.task: [os.fsdecode(e.path) for e in edits(c.change)] for c in job.candidates}
    changes = clues.Changes(paths)
    found = clues.clues(changes, ran.failures, gated.failing)
    output = ran.outcome.output if ran.outcome and not ran.outcome.ok else gated.output
    pointed = clues.pointed(changes, found, uncoloured(output))
    return replace(gated, clues=found if probed else (), pointed=pointed)


async def _probe(
    job_context: JobContext, job: GateJob, stacked: Gated, retest: Retest | None
) -> Gated:
    """If the tests cannot be run, it says nothing of them, and whole runs take over."""
    began, passes, gated = time.monotonic(), Counter[str](), stacked
    failed: Mapping[str, str | None] = {}
    try:
        async with job_context.workspace(stacked.head, "fresh") as workspace:
            for repeat in range(job.repeats):
                if repeat:
                    await workspace.start_over()
                if retest is None:
                    break
                probe = await retest.probe(workspace, job.tests)
                passes.update(probe.passed)
                crowded = gated.crowded or workspace.crowded
                gated = replace(gated, probes=gated.probes + probe.runs, crowded=crowded)
                if probe.failure:
                    failed, why = dict(zip(probe.failed, probe.errors, strict=True)), probe.failure
                    gated = replace(gated, passed=False, reason=why.reason, output=why.output)
                if probe.failure or not probe.passed:
                    break
    except Unprepared as error:
        gated = replace(gated, passed=False, reason=error.rejection.reason)
    tallies = tuple(
        ProbeTally(t.id, passes[t.id], int(t.id in failed), failed.get(t.id)) for t in job.tests
    )
    return replace(gated, seconds=time.monotonic() - began, tallies=tallies, failing=tuple(failed))
