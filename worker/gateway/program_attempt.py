"""An attempt by an agent program. Some exit with 0 after any trouble, so the gateway is asked."""

from common.base.errors import NightcrewError
from common.base.text import clip, one_line, uncoloured
from common.base.threads import blocking
from common.domain.mission.task import Rejection
from common.domain.protocol.jobs import Attempted, Failed, Result, WorkJob
from common.domain.protocol.steps import Ran, Replied
from common.runtime.jobs.job_context import JobContext, Postponed
from common.runtime.workspaces.workspace import Workspace
from worker.gateway.forwarder import Forwarder
from worker.gateway.server import Gateway

OUTPUT_BYTES = 800
# How often in a row a program may be defeated by the budget or the provider before the run stops.
MOST_STARTS = 3
_PURPOSE = "command"
_IMPATIENT = (
    "it hung up while its call waited for the budget or the provider. Raise the program's own "
    "timeout, or run fewer workers"
)


async def by_program(
    job_context: JobContext, job: WorkJob, workspace: Workspace, command: str, label: str
) -> Result:
    # An earlier holder may have died between storing a reply and reporting its cost.
    for replied in [step for step in job_context.earlier if isinstance(step, Replied)][-1:]:
        await job_context.report(replied.settled)
    model = await job_context.models.get(job_context.run_spec.mission.model(label))
    forwarder = Forwarder(job_context, model, label)
    async with Gateway(forwarder) as gateway:
        outcome = await workspace.perform(_PURPOSE, command, services=[gateway])
    named = f"the command `{one_line(command, 120)}`"
    impatient = forwarder.hung_up and not outcome.timed_out
    if spoilt := forwarder.spoilt or (_IMPATIENT if impatient else None):
        starts = 1 + sum(isinstance(s, Ran) and s.purpose == _PURPOSE for s in job_context.earlier)
        if starts % MOST_STARTS:
            raise Postponed
        raise NightcrewError(
            f"{named} could not finish in {MOST_STARTS} starts, through no fault of its task. "
            f"The last time: {spoilt}"
        )
    change = await job_context.save(workspace)
    if not outcome.ok:
        failure = await blocking(workspace.rejection, _PURPOSE, "command", command, outcome)
        reason = ". ".join(filter(None, (failure.reason, forwarder.dead_end)))
        return Failed(Rejection(failure.cause, reason.rstrip("."), failure.output), change)
    output = clip(uncoloured(outcome.output).strip(), OUTPUT_BYTES)
    unchecked = change.empty and not job_context.run_spec.check(job.task)
    if change.empty and forwarder.refusal:
        doubt = f"changed nothing, after a call that failed. {forwarder.refusal}"
    elif forwarder.dead_end:
        doubt = f"exited with 0, but its last call had failed. {forwarder.dead_end}"
    elif unchecked and not forwarder.answered:
        doubt = "changed nothing, and never called its model through the gateway"
    elif unchecked and forwarder.was_empty:
        doubt = "changed nothing, and its model's last reply was empty"
    else:
        return Attempted(change, output=output if change.empty else "")
    return Failed(Rejection("command", f"{named} {doubt}".rstrip("."), output), change)
