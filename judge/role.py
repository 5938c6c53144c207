"""The judge's process."""

from common.assignment import Assignment
from common.jobs import AuditJob, GateJob, JudgeJob, Queue, Result, ShadowJob
from common.premises import Premises
from common.runner import Runner
from judge.audit import audit
from judge.gate import gate
from judge.shadow import shadow
from judge.verdict import verdict


async def serve(premises: Premises, slots: int, drain: float) -> None:
    # The gate has a queue and slots of its own, so that it never waits behind hundreds of checks.
    # So has the shadow judge, so that nothing waits behind it.
    queues: dict[Queue, int] = {"judge": slots, "gate": max(1, slots // 4), "shadow": slots}
    await Runner(premises, _handle, drain).serve(queues)


async def _handle(assignment: Assignment) -> Result:
    match job := assignment.job:
        case JudgeJob():
            return await verdict(assignment, job)
        case GateJob():
            return await gate(assignment, job)
        case AuditJob():
            return await audit(assignment, job)
        case ShadowJob():
            return await shadow(assignment, job)
        case _:
            raise TypeError(f"a judge cannot do a {type(job).__name__}")
