"""One attempt at a task, by a command or by a model."""

from msgspec import Struct

from common.agent import toolbox
from common.agent.caller import Caller, ModelChoice
from common.agent.loop import Agent, Brief, GaveUp
from common.agent.prompt import fenced, instructions, joined
from common.agent.tool import Tool
from common.base.text import clip, one_line, uncoloured
from common.base.threads import blocking
from common.domain.mission.scope import trespass
from common.domain.mission.task import Rejection
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import Attempted, Failed, Result, WorkJob
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.pool import Unprepared
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import fill
from worker.task_prompt import brief

HANDOFF_BYTES, OUTPUT_BYTES = 2000, 800


class GiveUp(Struct):
    """End this attempt as failed, because the task cannot be done here."""

    reason: str


async def _give_up(arguments: GiveUp, _: ToolCall) -> str:
    raise GaveUp("refusal", f"the model gave up: {one_line(arguments.reason, 600)}")


async def attempt(job_context: JobContext) -> Result:
    job = job_context.job
    assert isinstance(job, WorkJob)
    rung = job_context.run_spec.mission.rung(job.rung)
    # Where no sandbox works, a command may leave traces, so it waits for the base to pass.
    if job.early and (await job_context.sandbox()).kind == "none":
        await job_context.state_once_sound()
    if not rung.model:
        return await _attempt(job_context, job, None)
    caller = await Caller.choose(job_context, ModelChoice("worker", rung.model, rung.fallback))
    # Or agents that start together would all wait for the last worktree before any asks its model.
    await job_context.permit.enter()
    try:
        return await _attempt(job_context, job, caller)
    finally:
        job_context.permit.leave()


async def _attempt(job_context: JobContext, job: WorkJob, caller: Caller | None) -> Result:
    async with job_context.workspace(job_context.briefing.start, "warm") as workspace:
        await _smoke_test(workspace)
        if await _done_by_others(job, workspace):
            return Attempted(await job_context.save(workspace))
        if caller:
            return await _by_model(job_context, job, workspace, caller)
        command = job_context.run_spec.mission.rung(job.rung).command
        assert command
        await brief(job_context, job, workspace)
        return await _by_command(job_context, job, workspace, fill(command, job.task.paths))


async def _by_command(
    job_context: JobContext, job: WorkJob, workspace: Workspace, command: str
) -> Result:
    outcome = await workspace.perform("command", command)
    change = await job_context.save(workspace)
    if not outcome.ok:
        return Failed(
            await blocking(workspace.rejection, "command", "command", command, outcome), change
        )
    if not change.empty:
        return Attempted(change)
    output = clip(uncoloured(outcome.output).strip(), OUTPUT_BYTES)
    # Some tools say that they cannot find their script, and exit with 0 all the same.
    if output and (hidden := await blocking(workspace.explain_hidden, "", outcome.output)):
        if not job_context.run_spec.check(job.task):
            reason = f"the command `{one_line(command, 120)}` changed nothing. {hidden}"
            return Failed(Rejection("command", reason, output), change)
        output += f"\n{hidden}."
    return Attempted(change, output=output)


async def _smoke_test(workspace: Workspace) -> None:
    if smoke := workspace.run_spec.smoke:
        if failure := await workspace.require("smoke test", "setup", smoke):
            raise Unprepared(failure)
        await workspace.restore(workspace.worktree.base)


async def _done_by_others(job: WorkJob, workspace: Workspace) -> bool:
    """A model's plan was accepted only with checks that failed then."""
    check = workspace.run_spec.proof(job.task)
    if not (check and workspace.run_spec.mission.planner.model):
        return False
    workspace.announce(job.task, job.attempt, "")
    failure = await workspace.require("check, before any change,", "check", check, job.task.paths)
    await workspace.restore(workspace.worktree.base)
    return failure is None


async def _by_model(
    job_context: JobContext, job: WorkJob, workspace: Workspace, caller: Caller
) -> Result:
    run_spec, task = job_context.run_spec, job.task

    async def objection() -> str | None:
        """Try what the judge will try, while the model can still put it right."""
        change = await job_context.save(workspace)
        changed = await blocking(job_context.cache.changed, change)
        if overstep := trespass(changed, task, run_spec.mission.repo.allow, run_spec.protect):
            return f"Not done yet: you {overstep.reason}. Undo that."
        if not (check := run_spec.check(task)):
            return None
        failure = await workspace.require("check", "check", check, task.paths)
        await workspace.restore(change.commit)
        return (
            joined(f"Not done yet: {failure.reason}.", fenced(failure.output)) if failure else None
        )

    instructed = Brief(
        instructions("worker", "worker"),
        await brief(job_context, job, workspace, caller.room),
        [*toolbox.for_making_changes(job_context, workspace), Tool("give_up", GiveUp, _give_up)],
        objection,
        method=instructions("worker", "method"),
    )
    try:
        handoff = await Agent(job_context, workspace, caller, instructed).run()
    except GaveUp as error:
        return Failed(error.rejection, await job_context.save(workspace))
    return Attempted(await job_context.save(workspace), clip(handoff, HANDOFF_BYTES))
