"""Keeps the baseline that each passing gate job set, for whichever judge gates the next change.

It is stored under the job's id, and the log says which job's counts: that of the landed head.
"""

import asyncio
import time

import msgspec

from common.bus import objects
from common.runtime.jobs.job_context import JobContext, Postponed
from judge.gate.baseline import Baseline
from judge.gate.junit import report_pattern

_POLL_SECONDS = 0.1


async def baseline_of(
    job_context: JobContext, job: str | None, patience: float = 0.0
) -> Baseline | None:
    """The job may still be running, and is waited for up to `patience` seconds."""
    if job is None or not report_pattern(job_context.run_spec.mission.judge):
        return None
    bus, run, name = job_context.bus, job_context.run, f"baseline-{job}"
    deadline = time.monotonic() + patience
    while await objects.label(bus, run, name) is None and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_SECONDS)
    if await objects.label(bus, run, name) is None and not (await job_context.state()).sound:
        raise Postponed
    stored = await objects.read(bus, run, name)
    found: Baseline | None = msgspec.json.decode(stored, type=Baseline | None)
    return found


async def keep_baseline(job_context: JobContext, baseline: Baseline | None) -> None:
    if report_pattern(job_context.run_spec.mission.judge):
        name, data = f"baseline-{job_context.job.id}", msgspec.json.encode(baseline)
        await objects.put(job_context.bus, job_context.run, name, data)
