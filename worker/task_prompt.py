"""What a worker is told about its task, whether it is a model or an outside program."""

from common.agent.files import folder_instructions
from common.agent.prompt import (
    bullets,
    describe_lessons,
    describe_mission,
    describe_setback,
    describe_task,
    fenced,
    instructions,
    joined,
    section,
)
from common.base.text import clip
from common.base.threads import blocking
from common.bus.transcript import Transcript
from common.domain.protocol.jobs import WorkJob
from common.domain.protocol.steps import Ran
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.workspace import Workspace
from worker.example import closest_change
from worker.previous_change import last_refused

PATCH_VARIABLE = "NIGHTCREW_PREVIOUS_PATCH"
OUTPUT_VARIABLE = "NIGHTCREW_PREVIOUS_OUTPUT"
FINDINGS_VARIABLE = "NIGHTCREW_FINDINGS_FILE"
EVIDENCE_BYTES = 12_000

_REFUSED = "The change that was last refused"
_CARRIED = "It is in your files already, and `git diff` shows it. Carry on from there."


async def brief(
    job_context: JobContext,
    job: WorkJob,
    workspace: Workspace,
    room: int | None = None,
    *,
    carried: bool,
) -> str:
    """The task's prompt. Commands find it, after the mission's part, in a file.

    `carried` is whether the files hold the change that was last refused.
    """
    run_spec, briefing, patch = job_context.run_spec, job_context.briefing, b""
    latest = last_refused(job)
    if latest and latest.change and not latest.change.empty:
        await job_context.fetch(latest.change.commit)
        patch = await blocking(job_context.cache.diff, latest.change, "--binary")
        workspace.leave_note(PATCH_VARIABLE, "previous.patch", patch)
    output = await _whole_output(job_context, latest.rejection.job) if latest else ""
    if output:
        workspace.leave_note(OUTPUT_VARIABLE, "previous.log", output.encode(errors="replace"))
    space = (EVIDENCE_BYTES if room is None else min(EVIDENCE_BYTES, room // 4)) // 2
    repairs = job.task.kind == "repair"
    # Earlier errors describe files that are gone. What a reviewer or the whole asked for stands.
    setbacks = [
        setback
        for setback in job.setbacks
        if setback is latest or repairs or not carried or setback.rejection.cause == "review"
    ]
    in_draft = repairs and latest is not None and latest.rejection.cause == "gate"
    prompt = joined(
        clip(describe_lessons(briefing.lessons), space),
        section("What the tasks before this one reported", clip(job.notes, space)),
        describe_task(run_spec, job.task),
        await blocking(
            folder_instructions, job_context.cache, briefing.start, job.task.paths, space
        ),
        await closest_change(job_context, job.task, space),
        section(
            "The reviewer refused other tasks like it", clip(bullets(briefing.refusals), space)
        ),
        *(describe_setback(one, space // len(setbacks)) for one in setbacks),
        f'The whole output of the last refusal is in the file "${OUTPUT_VARIABLE}".'
        if output
        else "",
        section(_REFUSED, _CARRIED) if carried else _earlier_change(patch, space, applied=in_draft),
        instructions("worker", "lesson") if job.setbacks else "",
    )
    prompt = workspace.secrets.mask(prompt)
    if findings := job.task.findings:
        text = "".join(f"{finding}\n" for finding in findings)
        workspace.leave_note(FINDINGS_VARIABLE, "findings.txt", text.encode(errors="replace"))
    workspace.announce(job.task, job.attempt, joined(describe_mission(run_spec), prompt) + "\n")
    return prompt


async def _whole_output(job_context: JobContext, job: str | None) -> str:
    """Of each command that failed in a job, or else of its last command."""
    steps = await Transcript(job_context.bus, job_context.run, job).read() if job else []
    commands = [step for step in steps if isinstance(step, Ran)]
    # A check that fails is run twice.
    failed = {ran.command: ran for ran in commands if ran.code}.values()
    return "".join(f"$ {ran.command}\n{ran.output}\n" for ran in failed or commands[-1:])


def _earlier_change(patch: bytes, space: int, *, applied: bool) -> str:
    if not patch:
        return ""
    note = f'It is not in your files. To build on it, run `git apply "${PATCH_VARIABLE}"`.'
    note = "It is in your files already." if applied else note
    shown = fenced(clip(patch.decode(errors="replace"), space))
    return section(_REFUSED, joined(note, shown))
