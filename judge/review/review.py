"""Asks the review model for a verdict."""

import hashlib
import re
from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from common.agent import toolbox
from common.agent.caller import Caller, ModelChoice
from common.agent.loop import Agent, Brief, GaveUp
from common.agent.prompt import (
    describe_mission,
    describe_task,
    fenced,
    instructions,
    joined,
    section,
)
from common.agent.tool import Tool
from common.base.errors import NightcrewError
from common.base.text import clip
from common.base.threads import blocking
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change, Rejection, Task
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import Accept, EndIteration, Retry, Reviewer, Verdict
from common.git.cache import Cache
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.workspace import Workspace

REASON_BYTES = 2000
NO_VERDICT = "no verdict could be had"

_HIDDEN_SOURCE = re.compile(
    rb'^Binary files .*\.(py|[cm]?[jt]sx?|rs|go|java|kt|cs|rb|php|sh|c|cc|cpp|h)"? differ$',
    re.MULTILINE,
)


class ReviewAnswer(Struct):
    """Give your verdict. With retry, `paths` may name the files at fault."""

    verdict: Literal["accept", "retry", "end_iteration"]
    reason: str = ""
    paths: tuple[str, ...] = ()


async def _note(_: ReviewAnswer, __: ToolCall) -> str:
    return "Noted."


_VERDICT = Tool("verdict", ReviewAnswer, _note, final=True)


async def review_change(
    job_context: JobContext,
    workspace: Workspace,
    task: Task,
    change: Change,
    reviewer: ModelChoice | None = None,
) -> Verdict:
    """A diff too large for one context is reviewed in parts, all of which must be accepted."""
    caller = await (Caller.choose(job_context, reviewer) if reviewer else choice(job_context))
    diff = workspace.secrets.mask(await blocking(_whole_diff, job_context.cache, change))
    parts = list(_parts(diff, caller.room // 2)) or ["The worker changed nothing."]
    reasons = []
    for number, part in enumerate(parts, 1):
        heading = "The change" if len(parts) == 1 else f"The change, part {number} of {len(parts)}"
        prompt = joined(describe_task(job_context.run_spec, task), section(heading, fenced(part)))
        # The reviewer of one part may have edited files, and the next must not judge those.
        if workspace.worktree.commit != change.commit:
            await workspace.restore(change.commit)
        verdict = await opinion(job_context, workspace, caller, "review", prompt)
        if not isinstance(verdict, Accept):
            return verdict
        reasons.append(verdict.reason)
    return Accept(reason=clip(" ".join(reasons), REASON_BYTES), by=verdict.by)


async def choice(job_context: JobContext) -> Caller:
    judge = job_context.run_spec.mission.judge
    assert judge.model
    return await Caller.choose(job_context, ModelChoice("judge", judge.model, judge.fallback))


async def opinion(
    job_context: JobContext, workspace: Workspace, caller: Caller, duty: str, prompt: str
) -> Verdict:
    """No answer, or one that cannot be read, is never an acceptance."""
    topic = hashlib.sha256(prompt.encode()).hexdigest()[:12]
    brief = Brief(
        instructions("judge", duty), prompt, [toolbox.bash(workspace), _VERDICT], topic=topic
    )
    agent = Agent(job_context, workspace, caller, brief)

    def reviewer() -> Reviewer:
        return Reviewer(agent.model, prompt_id(job_context.run_spec, duty))

    try:
        given = _VERDICT.parse(await agent.run())
    except GaveUp as error:
        if error.rejection.cause == "request":
            # The change is not at fault, so it waits for the judge's model to be put right.
            raise NightcrewError(f"the judge's model: {error}") from error
        return Retry(Rejection("review", f"{NO_VERDICT}: {error}"), reviewer())
    reason = clip(given.reason, REASON_BYTES) or "no reason was given"
    match given.verdict:
        case "accept":
            return Accept(reason=reason, by=reviewer())
        case "retry":
            return Retry(Rejection("review", reason, suspects=given.paths[:1000]), reviewer())
        case "end_iteration":
            return EndIteration(reason, reviewer())


def prompt_id(run_spec: RunSpec, duty: str) -> str:
    """Names all that a reviewer is told beside the change, which its job's transcript has."""
    told = (instructions("judge", duty), describe_mission(run_spec), ReviewAnswer.__doc__ or "")
    return f"{duty}-{hashlib.sha256(joined(*told).encode()).hexdigest()[:8]}"


def _whole_diff(cache: Cache, change: Change) -> str:
    """One NUL in a comment makes git call a source file binary, and show nothing of it."""
    diff = cache.diff(change)
    if _HIDDEN_SOURCE.search(diff):
        diff = cache.diff(change, "--patch", "--text")
    return diff.decode(errors="replace").replace("\0", "")


def _parts(diff: str, limit: int) -> Iterator[str]:
    """Pieces of at most `limit` bytes that add up to the diff, cut between lines if possible."""
    data = diff.encode()
    while data:
        end = len(data)
        if end > limit:
            between_files = data.rfind(b"\ndiff --git ", limit // 2, limit)
            end = max(between_files, 0) or max(data.rfind(b"\n", 0, limit), 0) or limit - 1
            end += 1
            while end < len(data) and data[end] & 0xC0 == 0x80:
                end -= 1
        yield data[:end].decode()
        data = data[end:]
