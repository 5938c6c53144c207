"""A plan from a model that explores the repository: for an iteration, an area or a failing task."""

from msgspec import Struct
from msgspec.structs import replace

from common.agent import toolbox
from common.agent.caller import Caller, ModelChoice
from common.agent.loop import Agent, Brief, GaveUp
from common.agent.prompt import (
    bullets,
    describe_lessons,
    describe_task,
    fenced,
    instructions,
    joined,
    section,
)
from common.agent.tool import Tool
from common.base.errors import NightcrewError
from common.base.text import clip
from common.base.threads import blocking
from common.domain.mission.task import Rejection, Task
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import Failed, PlanJob, Planned
from common.runtime.jobs.job_context import JobContext
from planner.planning.proposal import Proposed, accepted, require_failing_checks


class PlannedTask(Proposed):
    delegate: bool = False


class Plan(Struct):
    """Submit the whole plan."""

    tasks: tuple[PlannedTask, ...]


async def planner_choice(job_context: JobContext) -> Caller:
    planner = job_context.run_spec.mission.planner
    assert planner.model
    return await Caller.choose(job_context, ModelChoice("planner", planner.model, planner.fallback))


async def plan_with_model(job_context: JobContext, job: PlanJob) -> Planned | Failed:
    head = job_context.briefing.start
    async with job_context.workspace(head, "clean") as workspace:
        caller = await planner_choice(job_context)
        tracked = await blocking(job_context.cache.tracked, head)

        def tasks_of(plan: Plan) -> tuple[Task, ...]:
            tasks = [replace(e.task(), kind="area") if e.delegate else e.task() for e in plan.tasks]
            too_deep = not job.may_delegate and any(entry.delegate for entry in plan.tasks)
            return accepted(
                _answering_for(job.task, tasks),
                job_context.run_spec,
                tracked,
                within=job.task.paths if job.task else (),
                further=["You cannot delegate any further. Give plain tasks."] if too_deep else [],
            )

        async def submit(plan: Plan, _: ToolCall) -> str:
            tasks = tasks_of(plan)
            # Whatever the planner tried out in its worktree is not where workers will start.
            await workspace.restore(head)
            await require_failing_checks(workspace, tasks[: len(plan.tasks)])
            return f"Accepted {len(tasks)} tasks."

        tool = Tool("submit_plan", Plan, submit, final=True)
        brief = Brief(
            instructions("planner", "planner"),
            _prompt(job_context, job, caller.room // 4),
            [toolbox.bash(workspace), tool, toolbox.ask_person(job_context)],
        )
        try:
            tasks = tasks_of(tool.parse(await Agent(job_context, workspace, caller, brief).run()))
        except GaveUp as error:
            if error.rejection.cause == "request":
                raise NightcrewError(f"the planner's model: {error}") from error
            return Failed(Rejection("plan", f"the planner gave no usable plan: {error}"))
    return Planned(tasks, "" if tasks else "the planner found nothing to do")


def _answering_for(parent: Task | None, tasks: list[Task]) -> list[Task]:
    """Narrower tasks cannot talk a task's verification away: a last one has to pass it."""
    if not (tasks and parent and parent.kind == "feature" and (parent.check or parent.steps)):
        return tasks
    ids = tuple(task.id for task in tasks)
    whole = replace(parent, id="_" * ("whole" in ids) + "whole", after=ids)
    return [*tasks, replace(whole, title=f"Complete: {parent.title}")]


def _prompt(job_context: JobContext, job: PlanJob, space: int) -> str:
    mission = job_context.run_spec.mission
    if job.task is None:
        limits = section("Tasks may change only", bullets(mission.repo.allow))
        subject = joined(limits, f"Plan iteration {job.iteration}.")
    else:
        duty = instructions("planner", "area" if job.task.kind == "area" else "narrow")
        subject = joined(describe_task(job_context.run_spec, job.task), duty)
    return joined(
        section("The run succeeds when this exits 0", fenced(mission.done_when or "")),
        section("The check of a task that has none", fenced(mission.planner.check or "")),
        clip(describe_lessons(job_context.briefing.lessons), space // 2),
        section("What has happened so far", clip(job.notes, space)),
        subject,
        instructions("planner", "delegate") if job.may_delegate else "",
    )
