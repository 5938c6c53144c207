"""What a reviewer is told about a change, beside its task and its diff."""

from common.agent.files import folder_instructions
from common.agent.prompt import bullets, fenced, instructions, joined, section
from common.base.text import clip, one_line, uncoloured
from common.base.threads import blocking
from common.bus.transcript import Transcript
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Task
from common.domain.protocol.jobs import JudgeJob
from common.domain.protocol.steps import Ran
from common.runtime.jobs.job_context import JobContext

CHECK_BYTES = 3000


def to_decide(run_spec: RunSpec, task: Task, space: int) -> str:
    """What an acceptance would settle beyond the diff."""
    if task.kind == "skeleton" and (scaffold := run_spec.scaffold):
        features = (
            f"{f.id}: {f.title}\n  Steps: {'; '.join(f.steps)}\n  Check: {f.check or 'none'}"
            for f in scaffold.features
        )
        return joined(
            section("The feature list", clip(bullets(list(features)), space)),
            section("The set-up command", fenced(scaffold.setup or "")),
        )
    requests = []
    if task.obsolete_tests:
        files = ", ".join(task.obsolete_tests)
        requests.append(instructions("judge", "obsolete").format(files=files))
    if repair := task.check_repair:
        requests += [
            instructions("judge", "repair"),
            f"The worker's claim, which is no evidence: {one_line(repair.reason, 600)}",
            joined("The check was:", fenced(task.check or "")) if repair.command else "",
            joined("It edits these files of the check:", bullets(repair.files))
            * bool(repair.files),
        ]
    return section("This change needs your consent", joined(*requests))


async def background(job_context: JobContext, job: JudgeJob, space: int, *, checked: bool) -> str:
    """`checked` is whether the job's transcript can be read, for the output of its check."""
    cache, change = job_context.cache, job.change
    steps = await Transcript(job_context.bus, job_context.run, job.id).read() if checked else []
    checks = [step for step in steps if isinstance(step, Ran) and step.purpose == "check"]
    output = uncoloured(checks[-1].output).strip() or "[nothing]" if checks else ""
    changed = await blocking(cache.changed, change)
    return joined(
        await blocking(folder_instructions, cache, change.base, changed, space // 2),
        section(
            "The check passed, and printed", fenced(clip(output, min(CHECK_BYTES, space // 4)))
        ),
        section(
            "You refused earlier attempts at this task", clip(bullets(job.refusals), space // 4)
        ),
        section(
            "You refused other tasks like it",
            clip(bullets(job_context.briefing.refusals), space // 4),
        ),
    )
