"""The planner's process: it schedules runs, and makes their plans."""

import asyncio

from common.base import background
from common.domain.protocol.jobs import PlanJob, Result, WorkJob
from common.runtime.jobs.job_context import JobContext
from common.runtime.jobs.job_runner import JobRunner
from common.runtime.jobs.process_context import ProcessContext
from planner.planning.initializer import initialize
from planner.planning.listing import list_tasks
from planner.planning.model_plan import plan_with_model
from planner.scheduler import schedule_all


async def serve(process: ProcessContext, slots: int, drain: float) -> None:
    scheduler = asyncio.create_task(
        schedule_all(process.bus, process.holder, process.metrics_cache)
    )
    runner = asyncio.create_task(JobRunner(process, _handle, drain).serve({"plan": slots}))
    try:
        done, _ = await asyncio.wait([scheduler, runner], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        # The scheduler goes last, so that it hears of the jobs that are handed back.
        for task in (runner, scheduler):
            await background.stop(task)


async def _handle(job_context: JobContext) -> Result:
    match job := job_context.job:
        case WorkJob():
            return await initialize(job_context, job)
        case PlanJob() if job_context.run_spec.mission.planner.model:
            return await plan_with_model(job_context, job)
        case PlanJob():
            head = job_context.briefing.start
            await job_context.fetch(head)
            return await list_tasks(
                job_context.run_spec,
                job_context.cache,
                head,
                lambda: job_context.workspace(head, "clean"),
                job.covered,
            )
        case _:
            raise TypeError(f"a planner cannot do a {type(job).__name__}")
