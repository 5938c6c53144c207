"""The worker's process."""

from common.runtime.jobs.job_runner import JobRunner
from common.runtime.jobs.process_context import ProcessContext
from worker.attempt import attempt


async def serve(process: ProcessContext, slots: int, drain: float) -> None:
    await JobRunner(process, attempt, drain).serve({"work": slots})
