"""The initializer: from nothing to a skeleton, its commands and a feature list."""

from msgspec import Struct
from msgspec.structs import replace

from common.agent import toolbox
from common.agent.loop import Agent, Brief, GaveUp
from common.agent.prompt import describe_setback, fenced, instructions, joined
from common.agent.tool import Tool, ToolError
from common.base.threads import blocking
from common.domain.mission.run_spec import Scaffold
from common.domain.mission.scope import patterns
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import Attempted, Failed, WorkJob
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.workspace import Workspace
from planner.planning.model_plan import planner_choice
from planner.planning.proposal import Proposed, accepted, require_failing_checks


class Feature(Proposed):
    steps: tuple[str, ...] = ()


class SkeletonProject(Struct):
    """Submit the skeleton as it is now, with its commands and the feature list."""

    smoke: str
    features: tuple[Feature, ...]
    setup: str = ""
    protect: tuple[str, ...] = ()


async def initialize(job_context: JobContext, job: WorkJob) -> Attempted | Failed:
    async with job_context.workspace(job_context.briefing.start, "bare") as workspace:
        caller = await planner_choice(job_context)

        async def submit(project: SkeletonProject, _: ToolCall) -> str:
            await _try_out(job_context, workspace, await _scaffold(job_context, workspace, project))
            return "Accepted."

        tool = Tool("submit_project", SkeletonProject, submit, final=True)
        refusals = (describe_setback(setback, 2000) for setback in job.setbacks)
        brief = Brief(
            instructions("planner", "initializer"),
            joined(job.task.title + ".", *refusals),
            [*toolbox.for_making_changes(job_context, workspace), tool],
        )
        try:
            project = tool.parse(await Agent(job_context, workspace, caller, brief).run())
        except GaveUp as error:
            return Failed(error.rejection, await job_context.save(workspace))
        scaffold = await _scaffold(job_context, workspace, project)
        return Attempted(await job_context.save(workspace), scaffold=scaffold)


async def _scaffold(
    job_context: JobContext, workspace: Workspace, project: SkeletonProject
) -> Scaffold:
    run_spec, problems = job_context.run_spec, []
    if not project.features or not project.smoke.strip():
        problems.append("Give a smoke command and at least one feature.")
    for feature in project.features:
        if not feature.steps:
            problems.append(f"Feature {feature.id} has no verification steps.")
        if not (feature.check.strip() or run_spec.mission.judge.model):
            problems.append(f"Feature {feature.id} needs a check, or nobody could verify it.")
    try:
        patterns(project.protect)
    except ValueError as error:
        raise ToolError(f"`protect` holds a pattern that is not valid: {error}") from None
    scaffold = Scaffold(project.smoke, (), project.setup.strip() or None, project.protect)
    features = accepted(
        [replace(feature.task(), steps=feature.steps) for feature in project.features],
        replace(run_spec, scaffold=scaffold),
        await blocking(job_context.cache.tracked, (await job_context.save(workspace)).commit),
        further=problems,
    )
    return replace(scaffold, features=features)


async def _try_out(job_context: JobContext, workspace: Workspace, scaffold: Scaffold) -> None:
    """Run what the judge will run, while the model can still put it right."""
    run_spec = replace(job_context.run_spec, scaffold=scaffold)
    change = await job_context.save(workspace)
    if change.empty:
        raise ToolError("You have not written a skeleton yet.")
    commands = {"set-up": run_spec.setup, "smoke test": run_spec.smoke}
    try:
        for purpose, command in (commands | {"gate": run_spec.mission.judge.gate}).items():
            online = purpose == "set-up" and command == run_spec.mission.repo.setup
            if command and (
                failure := await workspace.require(purpose, "check", command, network=online)
            ):
                raise ToolError(joined(f"{failure.reason}.", fenced(failure.output)))
        await workspace.restore(change.commit)
        await require_failing_checks(workspace, scaffold.features)
    finally:
        await workspace.restore(change.commit)
