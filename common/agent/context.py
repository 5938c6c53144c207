"""What an agent remembers, as a fold over its transcript. A new holder rebuilds it the same way."""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from common.agent.prompt import bullets, joined, section
from common.agent.toolbox import FINISH, exited_badly
from common.base.text import one_line
from common.domain.protocol.conversation import Reply, Say, ToolCall, ToolResult, Turn
from common.domain.protocol.steps import (
    ContextOpened,
    Observed,
    Ran,
    Replied,
    Said,
    Step,
    TakenOver,
)

# An agent is stuck when a cycle of up to this many calls has changed nothing this many times.
LONGEST_CYCLE, REPEATS = 3, 4
RECENT_CALLS = 3
# A context is replaced once this share of it is used, which leaves room to write the handoff.
FULL = 0.75
# Anthropic takes 32 MB in a request, and only small images once there are more than twenty.
MOST_IMAGES, MOST_IMAGE_BYTES = 16, 16_000_000

# Timings differ from run to run although nothing else does.
_TIMING = re.compile(r"\d+\.\d+")


class Context:
    def __init__(self, topic: str, earlier: Iterable[Step]) -> None:
        self.turns: list[Turn] = []
        self.prompt: str | None = None
        self.handoff = ""
        self.commit: str | None = None
        self.last_replied: Replied | None = None
        self.unanswered: deque[ToolCall] = deque()
        self.handing_off = False
        self.succeeded: ToolCall | None = None
        # Of the latest reply: its call of `finish`, and whether any of its calls went wrong.
        self.finishing: ToolCall | None = None
        self.call_failed = False
        # Replies in a row that did nothing, or were cut short; and times that it was told to go on.
        self.idle = self.truncations = self.objections = 0
        self.failures: dict[str, int] = {}
        # The outputs that were shown only in part.
        self.long_outputs: list[str] = []
        self._recent: deque[str] = deque(maxlen=RECENT_CALLS)
        self._effects: deque[int] = deque(maxlen=LONGEST_CYCLE * REPEATS)
        ours = False
        for step in earlier:
            ours = step.topic == topic if isinstance(step, ContextOpened) else ours
            if ours:
                self.take(step)

    def take(self, step: Step) -> None:
        if isinstance(step, ContextOpened | Said | Replied):
            self.finishing, self.call_failed = None, False
        match step:
            case ContextOpened(prompt, handoff):
                self.prompt, self.handoff, self.handing_off = prompt, handoff or "", False
                carried = section("Your handoff from an earlier context", self.handoff)
                self.turns = [Say(joined(prompt, carried))]
            case Said(text, asks_for_handoff):
                self.turns.append(Say(text))
                self.handing_off = asks_for_handoff
                self.objections += not asks_for_handoff and not self.truncations
            case Replied(Reply(stop="refused")):
                # It was paid for, but is no part of the conversation that a fallback continues.
                self.last_replied = step
            case Replied(reply):
                self.turns.append(reply)
                self.last_replied = step
                if not self.handing_off:
                    self.unanswered = deque(reply.calls)
                    acts = any(call.name != FINISH for call in reply.calls)
                    self.idle = 0 if acts else self.idle + (reply.stop != "truncated")
                    self.truncations = self.truncations + 1 if reply.stop == "truncated" else 0
            case Observed(result, commit, whole):
                call = self.unanswered.popleft()
                self.turns.append(result)
                self.commit = commit
                self.long_outputs += [whole] if whole else []
                self.call_failed |= result.failed or exited_badly(call, whole or result.text)
                self.finishing = call if call.name == FINISH else self.finishing
                self.succeeded = None if result.failed else call
                self.failures[call.name] = self.failures.get(call.name, 0) + result.failed
                self._recent.append(f"{call.name} {one_line(call.arguments, 160)}")
                seen = _TIMING.sub("", whole or result.text)
                self._effects.append(hash((call.name, call.arguments, seen, commit)))
            case Ran() | TakenOver():
                pass

    @property
    def has_history(self) -> bool:
        return any(isinstance(turn, Reply) for turn in self.turns)

    def was_cut_off(self, call: ToolCall) -> bool:
        assert self.last_replied
        reply = self.last_replied.reply
        return reply.stop == "truncated" and call is reply.calls[-1]

    def is_full(self, size: int, room: int) -> bool:
        """Measured from the end of the prompt, as no handoff makes a long prompt any shorter."""
        first = next((turn for turn in self.turns if isinstance(turn, Reply)), None)
        if first is None:
            return False
        images = [t.image.base64 for t in self.turns if isinstance(t, ToolResult) and t.image]
        if len(images) >= MOST_IMAGES or sum(map(len, images)) >= MOST_IMAGE_BYTES:
            return True
        prompt = min(first.usage.all_input, room)
        return size - prompt > FULL * (room - prompt)

    def going_in_circles(self) -> bool:
        effects = list(self._effects)
        return any(
            effects[-length * REPEATS :] == effects[-length:] * REPEATS
            for length in range(1, len(effects) // REPEATS + 1)
        )

    def last_calls(self) -> str:
        return "Your last calls were:\n" + bullets(list(self._recent)) if self._recent else ""


def calls_made(steps: Iterable[Step]) -> Iterator[tuple[ToolCall, ToolResult]]:
    """The calls that a job's tools have acted on, for a tool that keeps state between calls."""
    reply, waiting = Reply(""), deque[ToolCall]()
    for step in steps:
        if isinstance(step, Replied):
            reply, waiting = step.reply, deque(step.reply.calls)
        elif isinstance(step, Observed):
            call = waiting.popleft()
            if waiting or reply.stop != "truncated":
                yield call, step.result
