"""The agent loop: ask the model, do what it says, and store each step before the next.

What to do next is always read off the stored steps, so a job that another holder began is
continued by the same code that begins one.
"""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from common.agent.caller import Caller
from common.agent.context import Context
from common.agent.images import Viewer
from common.agent.prompt import describe_mission, instructions, joined
from common.agent.surroundings import describe_sandbox
from common.agent.tool import Tool, ToolError
from common.agent.toolbox import Finish, finish, read_output
from common.base.text import clip, one_line
from common.domain.mission.task import Cause, Rejection
from common.domain.protocol.conversation import Reply, Request, Say, ToolCall, ToolResult
from common.domain.protocol.steps import ContextOpened, Observed, Said, Step
from common.models.failure import ModelFailure
from common.runtime.jobs.job_context import JobContext
from common.runtime.workspaces.workspace import Workspace

ROOM_FOR_ADVICE = 16_000
MAX_OUTPUT_BYTES = 12_000
MAX_OBJECTIONS = MAX_TRUNCATIONS = 3
MAX_REPAIRS = 5

_ONLY_JSON = re.compile(r"(?:```(?:json)?\s*)?(\{.*\})(?:\s*```)?", re.DOTALL)

Objection = Callable[[], Awaitable[str | None]]


class GaveUp(Exception):
    """The agent will not get there."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.rejection = Rejection(cause, reason)


@dataclass(frozen=True, slots=True)
class Brief:
    system: str
    prompt: str
    tools: Sequence[Tool[Any]]
    # For an agent with no final tool: asked when it stops, for a reason why it is not done.
    objection: Objection | None = None
    topic: str = ""
    # Advice that is worth its tokens only where the window is not tight.
    method: str = ""
    # What only the first context gets, after the prompt: how things stood when the work began.
    opening: Callable[[], Awaitable[str]] | None = None


class Agent:
    def __init__(
        self, job_context: JobContext, workspace: Workspace, caller: Caller, brief: Brief
    ) -> None:
        self._job_context, self._workspace = job_context, workspace
        self._caller, self._brief = caller, brief
        self._context = Context(brief.topic, job_context.earlier)
        reader = read_output(self._context.long_outputs, self._space)
        self._finish: Tool[Finish] = finish(lambda: self._context.call_failed)
        ending = [self._finish] if brief.objection else []
        self._viewer = Viewer(workspace, lambda image: caller.image_size(image) <= caller.room // 2)
        viewing = [self._viewer.tool for tool in brief.tools if tool.name == "bash"]
        self._tools = {tool.name: tool for tool in (*brief.tools, *ending, reader, *viewing)}
        self._final = next((tool for tool in brief.tools if tool.final), None)
        advice = (describe_sandbox(workspace.sandbox, workspace.place), brief.method)
        self._system = joined(brief.system, *(advice if caller.room >= ROOM_FOR_ADVICE else ()))
        self._permit = job_context.permit
        self._shared = describe_mission(job_context.run_spec)

    @property
    def model(self) -> str:
        """The model that gave the latest reply, which may be a fallback or an earlier holder's."""
        return self._context.last_replied.model if self._context.last_replied else ""

    async def run(self) -> str:
        """The arguments of the final tool's call or, with no such tool, the agent's handoff."""
        try:
            return await self._run()
        finally:
            self._permit.leave()

    async def _run(self) -> str:
        context = self._context
        await self._pick_up()
        while True:
            last = context.turns[-1]
            if self._final and context.succeeded and context.succeeded.name == self._final.name:
                return context.succeeded.arguments
            if context.unanswered:
                await self._use(context.unanswered[0])
            elif context.finishing and not context.call_failed:
                if not (objection := await self._objection()):
                    return self._finish.parse(context.finishing.arguments).handoff
                await self._record(Said(objection))
            elif not isinstance(last, Reply):
                await self._think()
            elif context.handing_off:
                await self._start_afresh(last.text.strip() or context.handoff)
            elif (answer := await self._on_stop(last)) is not None:
                return answer

    async def _pick_up(self) -> None:
        """Begin, or go back to the last stored step. What a command did after that is undone."""
        context = self._context
        if context.prompt is None:
            brief = self._brief
            prompt = joined(brief.prompt, await brief.opening() if brief.opening else "")
            await self._record(ContextOpened(prompt, topic=brief.topic))
        if context.last_replied:
            await self._job_context.report(context.last_replied.settled)
        if context.commit and context.commit != self._workspace.worktree.commit:
            await self._job_context.fetch(context.commit)
            await self._workspace.restore(context.commit)

    async def _think(self) -> None:
        context, caller = self._context, self._caller
        self._give_up_if_stuck()
        if not context.handing_off and context.is_full(caller.size(self._request()), caller.room):
            plea = instructions("common.agent", "handoff")
            if caller.size(self._request(Say(plea))) > caller.room:
                await self._start_afresh(context.handoff)
                return
            await self._record(Said(plea, asks_for_handoff=True))
        try:
            self._permit.leave()
            context.take(await caller.consult(self._request()))
            await self._permit.enter()
        except ModelFailure as failure:
            if failure.kind == "blocked":
                raise GaveUp("refusal", str(failure)) from failure
            if failure.kind != "context" or not context.has_history:
                raise GaveUp("request", str(failure)) from failure
            await self._start_afresh(context.handoff)

    def _give_up_if_stuck(self) -> None:
        context = self._context
        last = one_line(context.turns[-1].text, 500)
        if context.going_in_circles():
            reason = f"the model kept making the same calls with the same results, lastly: {last}"
            raise GaveUp("looping", reason)
        if context.truncations >= MAX_TRUNCATIONS:
            assert context.last_replied
            reply = context.last_replied.reply
            if reply.reason:
                raise GaveUp("looping", f"the model's replies kept ending with “{reply.reason}”")
            reason = (
                f"the model's replies kept running past the output cap, lastly {reply.cap:,} "
                "tokens. Raise its max_output, or the budget if that lowered the cap"
            )
            raise GaveUp("looping", reason)
        if self._final and context.failures.get(self._final.name, 0) >= MAX_REPAIRS:
            raise GaveUp("looping", f"the model's answers stayed invalid: {last}")

    async def _start_afresh(self, handoff: str) -> None:
        note = joined(clip(handoff, self._caller.room // 8), self._context.last_calls())
        # The prompt is the brief's and not the stored one, so that an edited mission takes effect.
        await self._record(ContextOpened(self._brief.prompt, note, self._brief.topic))

    async def _use(self, call: ToolCall) -> None:
        await self._job_context.count_tool_call()
        try:
            if self._context.was_cut_off(call):
                raise ToolError(joined("Not run.", instructions("common.agent", "truncated")))
            text, failed = await self._act(call), False
        except ToolError as error:
            text, failed = f"Error: {error}", True
        whole = text.encode(errors="replace").decode()
        shown = clip(whole, self._space())
        if cut := shown != whole:
            number = len(self._context.long_outputs) + 1
            shown += f"\n[This is output {number}: read_output has its {len(whole)} characters.]"
        change = await self._job_context.save(self._workspace)
        result = ToolResult(call.id, shown, failed, self._viewer.take())
        await self._record(Observed(result, change.commit, whole if cut else None))

    def _space(self) -> int:
        """The bytes that one result may take. The calls of a reply share a part of the window."""
        assert self._context.last_replied
        share = self._caller.room // 8 // len(self._context.last_replied.reply.calls)
        return max(200, min(MAX_OUTPUT_BYTES, share))

    async def _act(self, call: ToolCall) -> str:
        tool = self._tools.get(call.name)
        if tool is None:
            raise ToolError(f"There is no tool {call.name}. Use {', '.join(self._tools)}.")
        return await tool.act(tool.parse(call.arguments), call)

    async def _on_stop(self, reply: Reply) -> str | None:
        """The agent's answer, or None once it has been told why it must go on."""
        context = self._context
        if reply.stop == "truncated":
            objection: str | None = instructions("common.agent", "truncated")
        elif self._final:
            # A model that cannot call tools may still write the arguments out. Among other words
            # they do not count: a judge may be quoting the very text that it objects to.
            written = found[1] if (found := _ONLY_JSON.fullmatch(reply.text.strip())) else ""
            try:
                await self._act(ToolCall("text", self._final.name, written))
            except ToolError as error:
                if context.objections >= MAX_OBJECTIONS - 1:
                    said = one_line(reply.text) or "its reply was empty"
                    reason = f"the model never called {self._final.name}: {said}"
                    raise GaveUp("looping", reason) from None
                objection = joined(str(error) if written else "", _demand(self._final))
            else:
                return written
        elif not reply.text.strip():
            objection = await self._after_an_empty_reply()
        else:
            objection = await self._objection()
        if objection is None:
            return reply.text
        await self._record(Said(objection))
        return None

    async def _after_an_empty_reply(self) -> str | None:
        """Providers give these in mid-task too, so one does not say that the work is done."""
        if self._context.idle < 2:
            return instructions("common.agent", "empty")
        if (await self._job_context.save(self._workspace)).empty:
            raise GaveUp("looping", "the model changed nothing, and its reply was empty")
        return None

    async def _objection(self) -> str | None:
        # A model that answers an objection with words alone has nothing more to try.
        listens = self._context.idle < 2 and self._context.objections < MAX_OBJECTIONS
        objection = await self._brief.objection() if listens and self._brief.objection else None
        return objection and clip(objection, max(200, self._caller.room // 8))

    def _request(self, *more: Say) -> Request:
        specs = tuple(tool.spec for tool in self._tools.values())
        return Request(self._system, self._shared, (*self._context.turns, *more), specs)

    async def _record(self, step: Step) -> None:
        await self._job_context.transcript.append(step)
        self._context.take(step)


def _demand(tool: Tool[Any]) -> str:
    """With the schema, since a server whose chat template knows no tools drops them silently."""
    schema = json.dumps(tool.spec.schema, separators=(",", ":"))
    return instructions("common.agent", "conclude").format(tool=tool.name, schema=schema)
