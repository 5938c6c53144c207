"""Asks the review model for a verdict."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct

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
from common.agent.toolbox import Bash
from common.base.errors import NightcrewError
from common.base.text import clip, one_line
from common.base.threads import blocking
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change, Rejection, Task
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.jobs import (
    NO_VERDICT,
    Accept,
    EndIteration,
    JudgeJob,
    Retry,
    Reviewer,
    Verdict,
)
from common.git.cache import Cache
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.workspace import Workspace
from judge.review.review_prompt import background, to_decide

REASON_BYTES = 2000
MOST_UNVERIFIED = 10

_ON_THE_GOAL = ["accept", "plan_again", "end_run"]
_HIDDEN_SOURCE = re.compile(
    rb'^Binary files .*\.(py|[cm]?[jt]sx?|rs|go|java|kt|cs|rb|php|sh|c|cc|cpp|h)"? differ$',
    re.MULTILINE,
)


class ReviewAnswer(Struct):
    """Give your verdict. With retry, `paths` may name the files at fault."""

    verdict: Literal["accept", "retry", "end_iteration"]
    reason: str = ""
    paths: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()


class AuditAnswer(Struct):
    """Give your verdict on the goal."""

    verdict: Annotated[str, Meta(extra_json_schema={"enum": _ON_THE_GOAL})]
    reason: str = ""
    unverified: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A review's words are understood too, since stored transcripts have them.
        if self.verdict not in (*_ON_THE_GOAL, "retry", "end_iteration"):
            raise ValueError(f"`verdict` must be one of {', '.join(_ON_THE_GOAL)}")


class Question(NamedTuple):
    """What a judge is asked. `duty` names its standing instructions."""

    duty: Literal["review", "skeleton", "audit"]
    prompt: str
    # It must be the same for every holder of the job, or what one paid for is lost to the next.
    topic: str
    bash: Tool[Bash]
    opening: Callable[[], Awaitable[str]] | None = None


async def _note(_: object, __: ToolCall) -> str:
    return "Noted."


async def review_change(
    job_context: JobContext,
    workspace: Workspace,
    job: JudgeJob,
    reviewer: ModelChoice | None = None,
    *,
    checked: bool = True,
) -> Verdict:
    """A diff too large for one context is reviewed in parts, all of which must be accepted."""
    run_spec, task, change = job_context.run_spec, job.task, job.change
    caller = await (Caller.choose(job_context, reviewer) if reviewer else choice(job_context))
    diff = workspace.secrets.mask(await blocking(_whole_diff, job_context.cache, change))
    parts = list(_parts(diff, caller.room // 2)) or ["The worker changed nothing."]
    subject = joined(describe_task(run_spec, task), to_decide(run_spec, task, caller.room // 4))

    async def opening() -> str:
        told = await background(job_context, job, caller.room // 8, checked=checked)
        return workspace.secrets.mask(told)

    accepted = []
    for number, part in enumerate(parts, 1):
        heading = "The change" if len(parts) == 1 else f"The change, part {number} of {len(parts)}"
        prompt = joined(subject, section(heading, fenced(part)))
        # The reviewer of one part may have edited files, and the next must not judge those.
        if workspace.worktree.commit != change.commit:
            await workspace.restore(change.commit)
        topic = hashlib.sha256(prompt.encode()).hexdigest()[:12]
        question = Question(duty_for(task), prompt, topic, _bash_on(workspace, change), opening)
        verdict = await opinion(job_context, workspace, caller, question)
        if not isinstance(verdict, Accept):
            return verdict
        accepted.append(verdict)
    reason = clip(" ".join(each.reason for each in accepted), REASON_BYTES)
    unverified = tuple(dict.fromkeys(item for each in accepted for item in each.unverified))
    return Accept(reason=reason, by=verdict.by, unverified=unverified[:MOST_UNVERIFIED])


def duty_for(task: Task) -> Literal["skeleton", "review"]:
    return "skeleton" if task.kind == "skeleton" else "review"


def _bash_on(workspace: Workspace, change: Change) -> Tool[Bash]:
    """A shell in which `git diff` shows the change. Most reviews never use it."""
    plain, ready = toolbox.bash(workspace), False

    async def act(arguments: Bash, call: ToolCall) -> str:
        nonlocal ready
        if not ready:
            # Only the index goes back, so that `git show` has the change too.
            ready = (await workspace.run(f"git reset -q --intent-to-add {change.base} -- .")).ok
        return await plain.act(arguments, call)

    return Tool(plain.name, Bash, act)


async def choice(job_context: JobContext) -> Caller:
    judge = job_context.run_spec.mission.judge
    assert judge.model
    return await Caller.choose(job_context, ModelChoice("judge", judge.model, judge.fallback))


async def opinion(
    job_context: JobContext, workspace: Workspace, caller: Caller, question: Question
) -> Verdict:
    """No answer, or one that cannot be read, is never an acceptance."""
    duty = question.duty
    tool: Tool[Any] = Tool(
        "verdict", AuditAnswer if duty == "audit" else ReviewAnswer, _note, final=True
    )
    brief = Brief(
        instructions("judge", duty),
        question.prompt,
        [question.bash, tool],
        topic=question.topic,
        opening=question.opening,
    )
    agent = Agent(job_context, workspace, caller, brief)

    def reviewer() -> Reviewer:
        return Reviewer(agent.model, prompt_id(job_context.run_spec, duty))

    try:
        given: ReviewAnswer | AuditAnswer = tool.parse(await agent.run())
    except GaveUp as error:
        if error.rejection.cause == "request":
            # The change is not at fault, so it waits for the judge's model to be put right.
            raise NightcrewError(f"the judge's model: {error}") from error
        if error.rejection.cause == "refusal":
            # Nor is the worker, and another attempt would be declined as well.
            reason = f"{NO_VERDICT}: {error} Set judge.fallback or another judge.model, and retry"
            return Retry(Rejection("no_verdict", reason), reviewer())
        return Retry(Rejection("review", f"{NO_VERDICT}: {error}"), reviewer())
    reason = clip(given.reason, REASON_BYTES) or "no reason was given"
    match given.verdict:
        case "accept":
            unverified = [one_line(item, 300) for item in given.unverified if item.strip()]
            return Accept((), reason, by=reviewer(), unverified=(*unverified[:MOST_UNVERIFIED],))
        case "retry" | "plan_again":
            suspects = given.paths[:1000] if isinstance(given, ReviewAnswer) else ()
            return Retry(Rejection("review", reason, suspects=suspects), reviewer())
        case _:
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
