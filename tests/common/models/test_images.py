"""Images reach a model on every wire, are reserved for, and never wedge a conversation."""

import base64

import pytest
from msgspec.structs import replace

from common.domain.protocol.conversation import Image, Say, ToolResult
from tests.common.models.talk import ask, converse
from tests.loopback import Fault, call, calls, steps
from tests.pictures import png

LS = call("bash", command="ls")
SCREEN = png(1920, 1080)


async def show(model, data=SCREEN, request=None):
    """A conversation whose last results are an image, words, and then a message."""
    request = request or ask()
    reply = await model.call(request)
    image = Image("image/png", base64.b64encode(data).decode(), 1920, 1080)
    first, second = (one.id for one in reply.calls)
    heard = ToolResult(first, "Shown.", image=image), ToolResult(second, "ok"), Say("Go on.")
    return replace(request, turns=(*request.turns, reply, *heard))


async def test_an_image_arrives_and_is_reserved_by_its_pixels(serve, provider, wire):
    model = await serve(wire, steps(calls(LS, LS)), reasoning=True)
    request = await show(model)
    bound = model.input_bound(request)
    await converse(model, 2, request)

    seen = provider.requests[1]
    assert (seen.images, seen.results) == ([SCREEN], ["Shown.", "ok"])
    assert 2500 < seen.usage.all_input <= bound < 10_000
    assert provider.requests[2].images == [SCREEN]
    assert not provider.refusals


async def test_a_model_that_cannot_see_is_told_so_and_goes_on(serve, provider, wire):
    model = await serve(wire, steps(calls(LS, LS)), reasoning=True, vision=False)
    await converse(model, 3, await show(model))

    assert "The image is left out" in provider.requests[-1].results[0]
    assert len(provider.refusals) == 1


async def test_a_damaged_image_does_not_keep_later_ones_from_being_seen(serve, provider, wire):
    model = await serve(wire, steps(calls(LS, LS)), reasoning=True)
    await model.call(await show(model, request=await show(model, SCREEN[:-20])))
    assert (provider.requests[-1].images, len(provider.refusals)) == ([SCREEN], 1)


@pytest.mark.parametrize(
    "fault",
    [
        Fault(500, message="image input is not supported"),
        Fault(404, message="No endpoints found that support image input"),
        Fault(400, message="content must be a string"),
    ],
)
async def test_each_way_of_refusing_an_image_is_understood(serve, fault):
    model = await serve("chat", lambda seen: fault if seen.images else calls(LS, LS))
    assert (await model.call(await show(model))).withheld == ("images",)
