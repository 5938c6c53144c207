"""Requests for tests, and a small agent loop to grow them."""

import msgspec
import pytest
from msgspec.structs import replace

from common.domain.protocol.conversation import Request, Say, ToolResult, ToolSpec, Turn
from common.models.failure import ModelFailure

BASH = ToolSpec(
    "bash",
    "Run a command.",
    {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)


def ask(*turns, shared="The goal."):
    return Request("You are a worker.", shared, turns or (Say("Do the task."),), (BASH,))


def extend(request, reply, output="ok"):
    """Answer a reply, and pass the whole through JSON as a stored transcript is."""
    heard = [ToolResult(call.id, output) for call in reply.calls] or [Say("Go on.")]
    stored = msgspec.json.encode((*request.turns, reply, *heard))
    return replace(request, turns=msgspec.json.decode(stored, type=tuple[Turn, ...]))


async def converse(model, steps, request=None, output="ok"):
    request, replies = request or ask(), []
    for _ in range(steps):
        replies.append(await model.call(request))
        request = extend(request, replies[-1], output)
    return request, replies


def worst_case(model, request):
    return model.worst_case(model.input_bound(request), model.limits.least_cap)


async def failure_of(model, request=None, cap=None):
    with pytest.raises(ModelFailure) as caught:
        await model.call(request or ask(), cap)
    return caught.value
