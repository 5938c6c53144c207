"""The worker's process."""

from common.premises import Premises
from common.runner import Runner
from worker.attempt import attempt


async def serve(premises: Premises, slots: int, drain: float) -> None:
    await Runner(premises, attempt, drain).serve({"work": slots})
