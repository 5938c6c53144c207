"""The planner's process: it schedules runs, and makes their plans."""

import asyncio

from common.domain.protocol.jobs import PlanJob, Result, WorkJob
from common.runtime.jobs.job_context import Assignment
from common.runtime.jobs.job_runner import Runner
from common.runtime.jobs.process_context import Premises
from planner.planning.initializer import initialize
from planner.planning.listing import list_tasks
from planner.planning.model_plan import plan_with_model
from planner.scheduler import schedule_all


async def serve(premises: Premises, slots: int, drain: float) -> None:
    scheduler = asyncio.create_task(schedule_all(premises.bus, premises.holder, premises.roster))
    runner = asyncio.create_task(Runner(premises, _handle, drain).serve({"plan": slots}))
    try:
        done, _ = await asyncio.wait([scheduler, runner], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        # The scheduler goes last, so that it hears of the jobs that are handed back.
        for task in (runner, scheduler):
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


async def _handle(assignment: Assignment) -> Result:
    match job := assignment.job:
        case WorkJob():
            return await initialize(assignment, job)
        case PlanJob() if assignment.charter.mission.planner.model:
            return await plan_with_model(assignment, job)
        case PlanJob():
            head = assignment.briefing.start
            await assignment.fetch(head)
            return await list_tasks(
                assignment.charter,
                assignment.cache,
                head,
                lambda: assignment.bench(head, "clean"),
                job.covered,
            )
        case _:
            raise TypeError(f"a planner cannot do a {type(job).__name__}")
