"""The initializer: from nothing to a skeleton, its commands and a feature list."""

from msgspec import Struct
from msgspec.structs import replace

from common.agent import toolbox
from common.agent.loop import Agent, Brief, GaveUp
from common.agent.prompt import fenced, instructions, joined, section
from common.agent.tool import Tool, ToolError
from common.base.threads import blocking
from common.domain.mission.run_spec import Scaffold
from common.domain.mission.scope import patterns
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import Attempted, Failed, WorkJob
from common.runtime.jobs.job_context import Assignment
from common.runtime.workspaces.workspace import Bench
from common.test_runners.evidence import shorten
from planner.planning.model_plan import planner_seat
from planner.planning.proposal import Proposed, accepted, require_failing_checks


class Feature(Proposed):
    steps: tuple[str, ...] = ()


class Project(Struct):
    """Submit the skeleton as it is now, with its commands and the feature list."""

    smoke: str
    features: tuple[Feature, ...]
    setup: str = ""
    protect: tuple[str, ...] = ()


async def initialize(assignment: Assignment, job: WorkJob) -> Attempted | Failed:
    async with assignment.bench(assignment.briefing.start, "bare") as bench:
        caller = await planner_seat(assignment)

        async def submit(project: Project, _: ToolCall) -> str:
            await _try_out(assignment, bench, await _scaffold(assignment, bench, project))
            return "Accepted."

        tool = Tool("submit_project", Project, submit, final=True)
        refusals = (
            section(
                f"Attempt {setback.attempt} was refused",
                joined(setback.rejection.reason, fenced(shorten(setback.rejection.output, 2000))),
            )
            for setback in job.setbacks
        )
        brief = Brief(
            instructions("planner", "initializer"),
            joined(job.task.title + ".", *refusals),
            [*toolbox.for_making_changes(assignment, bench), tool],
        )
        try:
            project = tool.parse(await Agent(assignment, bench, caller, brief).run())
        except GaveUp as error:
            return Failed(error.rejection, await assignment.save(bench))
        scaffold = await _scaffold(assignment, bench, project)
        return Attempted(await assignment.save(bench), scaffold=scaffold)


async def _scaffold(assignment: Assignment, bench: Bench, project: Project) -> Scaffold:
    charter, problems = assignment.charter, []
    if not project.features or not project.smoke.strip():
        problems.append("Give a smoke command and at least one feature.")
    for feature in project.features:
        if not feature.steps:
            problems.append(f"Feature {feature.id} has no verification steps.")
        if not (feature.check.strip() or charter.mission.judge.model):
            problems.append(f"Feature {feature.id} needs a check, or nobody could verify it.")
    try:
        patterns(project.protect)
    except ValueError as error:
        raise ToolError(f"`protect` holds a pattern that is not valid: {error}") from None
    scaffold = Scaffold(project.smoke, (), project.setup.strip() or None, project.protect)
    features = accepted(
        [replace(feature.task(), steps=feature.steps) for feature in project.features],
        replace(charter, scaffold=scaffold),
        await blocking(assignment.cache.tracked, (await assignment.save(bench)).commit),
        further=problems,
    )
    return replace(scaffold, features=features)


async def _try_out(assignment: Assignment, bench: Bench, scaffold: Scaffold) -> None:
    """Run what the judge will run, while the model can still put it right."""
    charter, change = replace(assignment.charter, scaffold=scaffold), await assignment.save(bench)
    if change.empty:
        raise ToolError("You have not written a skeleton yet.")
    commands = {"set-up": charter.setup, "smoke test": charter.smoke}
    try:
        for purpose, command in (commands | {"gate": charter.mission.judge.gate}).items():
            online = purpose == "set-up" and command == charter.mission.repo.setup
            if command and (
                failure := await bench.require(purpose, "check", command, network=online)
            ):
                raise ToolError(joined(f"{failure.reason}.", fenced(failure.output)))
        await bench.restore(change.commit)
        await require_failing_checks(bench, scaffold.features)
    finally:
        await bench.restore(change.commit)
