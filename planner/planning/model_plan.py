"""A plan from a model that explores the repository: for an iteration, an area or a failing task."""

from msgspec import Struct
from msgspec.structs import replace

from common.agent import toolbox
from common.agent.caller import Caller, Seat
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
from common.runtime.jobs.job_context import Assignment
from planner.planning.proposal import Proposed, accepted, require_failing_checks


class Entry(Proposed):
    delegate: bool = False


class Plan(Struct):
    """Submit the whole plan."""

    tasks: tuple[Entry, ...]


async def planner_seat(assignment: Assignment) -> Caller:
    planner = assignment.charter.mission.planner
    assert planner.model
    return await Caller.seated(assignment, Seat("planner", planner.model, planner.fallback))


async def plan_with_model(assignment: Assignment, job: PlanJob) -> Planned | Failed:
    head = assignment.briefing.start
    async with assignment.bench(head, "clean") as bench:
        caller = await planner_seat(assignment)
        tracked = await blocking(assignment.cache.tracked, head)

        def tasks_of(plan: Plan) -> tuple[Task, ...]:
            tasks = [replace(e.task(), kind="area") if e.delegate else e.task() for e in plan.tasks]
            too_deep = not job.may_delegate and any(entry.delegate for entry in plan.tasks)
            return accepted(
                _answering_for(job.task, tasks),
                assignment.charter,
                tracked,
                within=job.task.paths if job.task else (),
                further=["You cannot delegate any further. Give plain tasks."] if too_deep else [],
            )

        async def submit(plan: Plan, _: ToolCall) -> str:
            tasks = tasks_of(plan)
            # Whatever the planner tried out in its worktree is not where workers will start.
            await bench.restore(head)
            await require_failing_checks(bench, tasks[: len(plan.tasks)])
            return f"Accepted {len(tasks)} tasks."

        tool = Tool("submit_plan", Plan, submit, final=True)
        brief = Brief(
            instructions("planner", "planner"),
            _prompt(assignment, job, caller.room // 4),
            [toolbox.bash(bench), tool, toolbox.ask_person(assignment)],
        )
        try:
            tasks = tasks_of(tool.parse(await Agent(assignment, bench, caller, brief).run()))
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


def _prompt(assignment: Assignment, job: PlanJob, space: int) -> str:
    mission = assignment.charter.mission
    if job.task is None:
        limits = section("Tasks may change only", bullets(mission.repo.allow))
        subject = joined(limits, f"Plan iteration {job.iteration}.")
    else:
        duty = instructions("planner", "area" if job.task.kind == "area" else "narrow")
        subject = joined(describe_task(assignment.charter, job.task), duty)
    return joined(
        section("The run succeeds when this exits 0", fenced(mission.done_when or "")),
        section("The check of a task that has none", fenced(mission.planner.check or "")),
        clip(describe_lessons(assignment.briefing.lessons), space // 2),
        section("What has happened so far", clip(job.notes, space)),
        subject,
        instructions("planner", "delegate") if job.may_delegate else "",
    )
