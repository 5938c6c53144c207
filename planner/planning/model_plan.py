"""A plan from a model that explores the repository: for an iteration, an area or a failing task."""

from itertools import groupby

from msgspec.structs import replace

from common.agent import toolbox
from common.agent.caller import Caller, ModelChoice
from common.agent.files import folder_instructions, list_files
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
from common.agent.tool import Tool, ToolError
from common.base.errors import NightcrewError
from common.base.text import clip, count
from common.base.threads import blocking
from common.domain.mission.scope import within
from common.domain.mission.task import Rejection, Task
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import Failed, PlanJob, Planned
from common.domain.state.phases import DELIVERED
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.workspace import Workspace
from planner.planning import validate
from planner.planning.families import BadFamily, linked, members, try_out
from planner.planning.plan_parts import SUBMIT, Plan, PlannedTask, PlanParts
from planner.planning.proposal import accepted, hand_back, require_failing_checks

_REPAIR = "The rest is kept: submit with `amend` set, and only what is new, changed or dropped."


async def planner_choice(job_context: JobContext) -> Caller:
    planner = job_context.run_spec.mission.planner
    assert planner.model
    return await Caller.choose(job_context, ModelChoice("planner", planner.model, planner.fallback))


async def plan_with_model(job_context: JobContext, job: PlanJob) -> Planned | Failed:
    head = job_context.briefing.start
    async with job_context.workspace(head, "clean") as workspace:
        caller = await planner_choice(job_context)
        tracked = await blocking(job_context.cache.tracked, head)

        parts, planned = PlanParts(job_context.earlier), list[tuple[Task, ...]]()
        workspace.runs_a_models_command = True

        async def submit(plan: Plan, _: ToolCall) -> str:
            parts.submit(plan)
            try:
                tasks = await _tasks_of(job_context, job, workspace, parts.entries, tracked)
                await _try_out(workspace, tasks)
            except ToolError as error:
                raise ToolError(joined(str(error), _REPAIR)) from None
            planned.append(tasks)
            return f"Accepted {count(len(tasks), 'task')}."

        async def opening() -> str:
            paths, space = job.task.paths if job.task else (), caller.room // 8
            listed = list_files([p for p in tracked if not paths or within(p, paths)], space)
            nested = await blocking(folder_instructions, job_context.cache, head, paths, space)
            return workspace.secrets.mask(joined(listed, nested))

        tool = Tool(SUBMIT, Plan, submit, final=True)
        brief = Brief(
            instructions("planner", "planner"),
            _prompt(job_context, job, caller.room // 4),
            [toolbox.bash(workspace), tool, parts.tool, toolbox.ask_person(job_context)],
            opening=opening,
        )
        try:
            await Agent(job_context, workspace, caller, brief).run()
        except GaveUp as error:
            if error.rejection.cause == "request":
                raise NightcrewError(f"the planner's model: {error}") from error
            return Failed(Rejection("plan", f"the planner gave no usable plan: {error}"))
        # An earlier holder may have had the plan accepted.
        if not planned:
            try:
                planned.append(await _tasks_of(job_context, job, workspace, parts.entries, tracked))
            except ToolError as error:
                return Failed(Rejection("plan", f"the planner gave no usable plan: {error}"))
    tasks = _answering_for(job.task, planned[-1])
    return Planned(tasks, "" if tasks else "the planner found nothing to do")


async def _tasks_of(
    job_context: JobContext,
    job: PlanJob,
    workspace: Workspace,
    entries: list[PlannedTask],
    tracked: list[str],
) -> tuple[Task, ...]:
    # Whatever the planner tried out in its worktree is not where workers will start.
    await workspace.restore(workspace.worktree.base)
    entries = await _without_met_links(job_context, entries)
    problems = validate.structure([entry.task() for entry in entries])
    if not job.may_delegate and any(entry.delegate for entry in entries):
        problems.append("You cannot delegate any further. Give plain tasks.")
    for entry in entries:
        if entry.obsolete_tests and not job_context.run_spec.mission.judge.model:
            problems.append(f"Task {entry.id} cannot delete tests: no judge.model could consent.")
        if entry.command and not entry.find:
            problems.append(
                f"Task {entry.id} has a command, so it needs a `find` in place of paths."
            )
    hand_back(problems)
    tasks: list[Task] = []
    for entry in entries:
        try:
            tasks += await members(workspace, entry, tracked) if entry.find else [entry.task()]
        except BadFamily as error:
            problems.append(f"Task {entry.id} {error}")
    hand_back(problems)
    try:
        tasks = linked(tasks)
    except BadFamily as error:
        hand_back([str(error)])
    # An area bounds its tasks. What replaces a failing task may need more than that task had.
    area = job.task.paths if job.task and job.task.kind == "area" else ()
    return accepted(tasks, job_context.run_spec, tracked, within=area)


async def _without_met_links(
    job_context: JobContext, entries: list[PlannedTask]
) -> list[PlannedTask]:
    """A task need not wait for one of an earlier plan that is done."""
    if not (foreign := {name for e in entries for name in e.after} - {e.id for e in entries}):
        return entries
    done: dict[str, bool] = {}
    for row in (await job_context.state()).tasks.rows.values():
        for name in foreign & {row.id, row.task.family}:
            done[name] = done.get(name, True) and all(x.label in DELIVERED for x in row.leaves())
    hand_back(
        [
            f"{name} did not land. Plan it again, or take it out of `after`."
            for name in done
            if not done[name]
        ]
    )
    return [replace(e, after=tuple(name for name in e.after if name not in done)) for e in entries]


async def _try_out(workspace: Workspace, tasks: tuple[Task, ...]) -> None:
    await require_failing_checks(workspace, tasks)
    problems = []
    for name, family in groupby((task for task in tasks if task.family), lambda task: task.family):
        try:
            await try_out(workspace, list(family))
        except BadFamily as error:
            problems.append(f"Task {name} {error}")
    hand_back(problems)


def _answering_for(parent: Task | None, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
    """Other tasks cannot talk a task's verification away: a last one has to pass it."""
    if not (tasks and parent and parent.kind == "feature" and (parent.check or parent.steps)):
        return tasks
    ids = tuple(task.id for task in tasks)
    whole = replace(parent, id="_" * ("whole" in ids) + "whole", after=ids)
    return (*tasks, replace(whole, title=f"Complete: {parent.title}"))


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
