"""One attempt at a task, by a command or by a model."""

from msgspec import Struct

from common.agent import toolbox
from common.agent.caller import Caller, Seat
from common.agent.loop import Agent, Brief, GaveUp
from common.agent.prompt import fenced, instructions, joined
from common.agent.tool import Tool
from common.base.text import clip, one_line, uncoloured
from common.base.threads import blocking
from common.domain.mission.scope import trespass
from common.domain.mission.task import Rejection
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import Attempted, Failed, Result, WorkJob
from common.runtime.jobs.job_context import Assignment
from common.runtime.workspaces.pool import Unprepared
from common.runtime.workspaces.workspace import Bench
from common.sandbox import fill
from worker.task_prompt import brief

HANDOFF_BYTES, OUTPUT_BYTES = 2000, 800


class GiveUp(Struct):
    """End this attempt as failed, because the task cannot be done here."""

    reason: str


async def _give_up(arguments: GiveUp, _: ToolCall) -> str:
    raise GaveUp("refusal", f"the model gave up: {one_line(arguments.reason, 600)}")


async def attempt(assignment: Assignment) -> Result:
    job = assignment.job
    assert isinstance(job, WorkJob)
    rung = assignment.charter.mission.rung(job.rung)
    # Where no sandbox works, a command may leave traces, so it waits for the base to pass.
    if job.early and (await assignment.premises.sandbox(assignment.charter)).kind == "none":
        await assignment.state_once_sound()
    if not rung.model:
        return await _attempt(assignment, job, None)
    caller = await Caller.seated(assignment, Seat("worker", rung.model, rung.fallback))
    # Or agents that start together would all wait for the last worktree before any asks its model.
    await assignment.place.enter()
    try:
        return await _attempt(assignment, job, caller)
    finally:
        assignment.place.leave()


async def _attempt(assignment: Assignment, job: WorkJob, caller: Caller | None) -> Result:
    async with assignment.bench(assignment.briefing.start, "warm") as bench:
        await _smoke_test(bench)
        if await _done_by_others(job, bench):
            return Attempted(await assignment.save(bench))
        if caller:
            return await _by_model(assignment, job, bench, caller)
        command = assignment.charter.mission.rung(job.rung).command
        assert command
        await brief(assignment, job, bench)
        return await _by_command(assignment, job, bench, fill(command, job.task.paths))


async def _by_command(assignment: Assignment, job: WorkJob, bench: Bench, command: str) -> Result:
    outcome = await bench.perform("command", command)
    change = await assignment.save(bench)
    if not outcome.ok:
        return Failed(
            await blocking(bench.rejection, "command", "command", command, outcome), change
        )
    if not change.empty:
        return Attempted(change)
    output = clip(uncoloured(outcome.output).strip(), OUTPUT_BYTES)
    # Some tools say that they cannot find their script, and exit with 0 all the same.
    if output and (hidden := await blocking(bench.explain_hidden, "", outcome.output)):
        if not assignment.charter.check(job.task):
            reason = f"the command `{one_line(command, 120)}` changed nothing. {hidden}"
            return Failed(Rejection("command", reason, output), change)
        output += f"\n{hidden}."
    return Attempted(change, output=output)


async def _smoke_test(bench: Bench) -> None:
    if smoke := bench.charter.smoke:
        if failure := await bench.require("smoke test", "setup", smoke):
            raise Unprepared(failure)
        await bench.restore(bench.worktree.base)


async def _done_by_others(job: WorkJob, bench: Bench) -> bool:
    """A model's plan was accepted only with checks that failed then."""
    check = bench.charter.proof(job.task)
    if not (check and bench.charter.mission.planner.model):
        return False
    bench.announce(job.task, job.attempt, "")
    failure = await bench.require("check, before any change,", "check", check, job.task.paths)
    await bench.restore(bench.worktree.base)
    return failure is None


async def _by_model(assignment: Assignment, job: WorkJob, bench: Bench, caller: Caller) -> Result:
    charter, task = assignment.charter, job.task

    async def objection() -> str | None:
        """Try what the judge will try, while the model can still put it right."""
        change = await assignment.save(bench)
        changed = await blocking(assignment.cache.changed, change)
        if overstep := trespass(changed, task, charter.mission.repo.allow, charter.protect):
            return f"Not done yet: you {overstep.reason}. Undo that."
        if not (check := charter.check(task)):
            return None
        failure = await bench.require("check", "check", check, task.paths)
        await bench.restore(change.commit)
        return (
            joined(f"Not done yet: {failure.reason}.", fenced(failure.output)) if failure else None
        )

    instructed = Brief(
        instructions("worker", "worker"),
        await brief(assignment, job, bench, caller.room),
        [*toolbox.for_making_changes(assignment, bench), Tool("give_up", GiveUp, _give_up)],
        objection,
        method=instructions("worker", "method"),
    )
    try:
        handoff = await Agent(assignment, bench, caller, instructed).run()
    except GaveUp as error:
        return Failed(error.rejection, await assignment.save(bench))
    return Attempted(await assignment.save(bench), clip(handoff, HANDOFF_BYTES))
