"""One attempt at a task, by a command, a model or an agent program."""

from common.agent.caller import Caller, ModelChoice
from common.base.text import clip, one_line, uncoloured
from common.base.threads import blocking
from common.domain.mission.task import Rejection
from common.domain.protocol.jobs import Attempted, Failed, Result, WorkJob
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.pool import Unprepared
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import fill
from worker.model_attempt import by_model
from worker.previous_change import carry_on
from worker.task_prompt import brief

OUTPUT_BYTES = 800


async def attempt(job_context: JobContext) -> Result:
    job = job_context.job
    assert isinstance(job, WorkJob)
    rung = job_context.run_spec.rung(job.task, job.rung)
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
        run_spec, task, failure = job_context.run_spec, job.task, None
        # A model's plan was accepted only with checks that failed then. Others may have done it.
        if run_spec.mission.planner.model and (check := run_spec.proof(task)):
            workspace.announce(task, job.attempt, "")
            purpose = "check, before any change,"
            failure = await workspace.require(purpose, "check", check, task.paths)
            await workspace.restore(workspace.worktree.base)
            if not failure:
                return Attempted(await job_context.save(workspace))
        if caller:
            return await by_model(job_context, job, workspace, caller, failure)
        rung = run_spec.rung(task, job.rung)
        assert rung.command
        workspace.runs_a_models_command = bool(rung.via) or rung.command == task.command
        carried = await carry_on(job_context, job, workspace)
        await brief(job_context, job, workspace, carried=carried)
        command = fill(rung.command, task.paths)
        if rung.via:
            # Its HTTP server is slow to load, and most runs have no use for it.
            from worker.gateway.program_attempt import by_program

            return await by_program(job_context, job, workspace, command, rung.via)
        return await _by_command(job_context, job, workspace, command)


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
