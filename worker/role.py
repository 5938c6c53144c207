"""The worker's process."""

from common.runtime.jobs.job_runner import Runner
from common.runtime.jobs.process_context import Premises
from worker.attempt import attempt


async def serve(premises: Premises, slots: int, drain: float) -> None:
    await Runner(premises, attempt, drain).serve({"work": slots})
