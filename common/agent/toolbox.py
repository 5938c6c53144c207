"""The tools that any role can have: a shell, the rest of a long output, and a person to ask."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from common.agent import editor
from common.agent.tool import Tool, ToolError
from common.base.text import clip
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.events import QuestionAsked
from common.runtime.jobs.job_context import JobContext, Released
from common.runtime.workspaces.workspace import Workspace

FINISH = "finish"

_HEADING_BYTES = 60
_PASSED = "[exit code 0]"


class Bash(Struct):
    """Run a shell command at the repository's root. Only files last from call to call."""

    command: str


class ReadOutput(Struct):
    """Read a part of an output that was cut short."""

    output: int
    offset: int = 0
    length: int = 4000


class Finish(Struct):
    """End the attempt. Put it last in the reply that makes your edits: your scope and your check
    are then verified for you, and you hear of it only if something is wrong."""

    handoff: str = ""


class AskPerson(Struct):
    """Ask a person what only they can decide. This can take hours. `default` is what you will
    assume if nobody answers."""

    question: str
    default: str


def for_making_changes(job_context: JobContext, workspace: Workspace) -> list[Tool[Any]]:
    return [
        bash(workspace),
        editor.edit(workspace),
        editor.write(workspace),
        ask_person(job_context),
    ]


def bash(workspace: Workspace) -> Tool[Bash]:
    async def act(arguments: Bash, _: ToolCall) -> str:
        outcome = await workspace.run(arguments.command)
        if outcome.timed_out:
            limit = workspace.run_spec.mission.budget.command_time
            return f"{outcome.output}\n[killed after {limit}]"
        return f"{outcome.output}\n[exit code {outcome.code}]".lstrip("\n")

    return Tool("bash", Bash, act)


def exited_badly(call: ToolCall, output: str) -> bool:
    return call.name == "bash" and not output.endswith(_PASSED)


def finish(call_failed: Callable[[], bool]) -> Tool[Finish]:
    """The loop ends the attempt, once every call of the reply has run."""

    async def act(_: Finish, __: ToolCall) -> str:
        if call_failed():
            raise ToolError("Not finished, since a call before this one failed. See to that first.")
        return "Noted."

    return Tool(FINISH, Finish, act)


def read_output(outputs: Sequence[str], space: Callable[[], int]) -> Tool[ReadOutput]:
    """A part is never larger than `space`, in bytes, or it would be cut short in its turn."""

    async def act(arguments: ReadOutput, _: ToolCall) -> str:
        if not 1 <= arguments.output <= len(outputs):
            raise ToolError(f"There is no output {arguments.output}.")
        whole, start = outputs[arguments.output - 1], max(0, arguments.offset)
        part = whole[start : start + max(1, arguments.length)]
        part = part.encode()[: space() - _HEADING_BYTES].decode(errors="ignore")
        return f"[characters {start} to {start + len(part)} of {len(whole)}]\n{part}"

    return Tool("read_output", ReadOutput, act)


def ask_person(job_context: JobContext) -> Tool[AskPerson]:
    async def act(arguments: AskPerson, call: ToolCall) -> str:
        # Ids alone will not do: some servers number the calls of every reply from the start.
        key = f"{call.id} {clip(arguments.question, 200)}"
        if key in job_context.briefing.answers:
            return job_context.briefing.answers[key]
        # The job gives up its slot. Whoever gets it after the answer makes this call again.
        question, default = clip(arguments.question, 2000), clip(arguments.default, 2000)
        await job_context.report(QuestionAsked(job_context.job.id, key, question, default))
        raise Released

    return Tool("ask_person", AskPerson, act)
