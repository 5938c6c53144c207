"""The judge's process."""

from contextlib import AbstractContextManager, nullcontext

from common.domain.protocol.jobs import (
    AuditJob,
    FindingsJob,
    GateJob,
    JudgeJob,
    Queue,
    Result,
    ShadowJob,
    Ticket,
)
from common.domain.state.campaign import campaign_of
from common.runtime.jobs.job_context import JobContext
from common.runtime.jobs.job_runner import JobRunner
from common.runtime.jobs.process_context import ProcessContext
from judge.findings import count_findings
from judge.gate.gate_job import gate
from judge.gate.room import take_room
from judge.review.audit import audit
from judge.review.shadow import shadow
from judge.verdict import verdict

# After this long without room on its host, a gate job is left to other hosts.
_ROOM_SECONDS = 2.0


async def serve(
    process: ProcessContext, slots: int, drain: float, gate_slots: int | None = None
) -> None:
    # The gate has a queue and slots of its own, so that it never waits behind hundreds of checks.
    # So has the shadow judge, so that nothing waits behind it.
    gates = gate_slots or max(1, slots // 4)
    queues: dict[Queue, int] = {"judge": slots, "gate": gates, "shadow": slots}
    await JobRunner(process, _handle, drain, _admit).serve(queues)


async def _admit(ticket: Ticket) -> AbstractContextManager[object] | None:
    if isinstance(ticket.job, GateJob):
        # Where two copies of a gate could meet, so could the gates of two repositories.
        room = ticket.job.room
        sharing = campaign_of(ticket.run) if room.copies else None
        return await take_room(sharing or ticket.run, room, _ROOM_SECONDS)
    return nullcontext()


async def _handle(job_context: JobContext) -> Result:
    match job := job_context.job:
        case JudgeJob():
            return await verdict(job_context, job)
        case FindingsJob():
            return await count_findings(job_context, job)
        case GateJob():
            return await gate(job_context, job)
        case AuditJob():
            return await audit(job_context, job)
        case ShadowJob():
            return await shadow(job_context, job)
        case _:
            raise TypeError(f"a judge cannot do a {type(job).__name__}")
