"""What an agent remembers of its transcript."""

import pytest

from common.agent.context import MOST_IMAGE_BYTES, MOST_IMAGES, Context
from common.domain.protocol.conversation import Image, Reply, Say, ToolCall, ToolResult
from common.domain.protocol.events import CallSettled
from common.domain.protocol.steps import ContextOpened, Observed, Replied

OPENED, SETTLED = ContextOpened("Do it."), CallSettled("c", "answered")


def test_a_refusal_is_left_out_of_the_conversation_and_still_settled():
    context = Context("", [OPENED, Replied(Reply("No.", stop="refused"), "m", SETTLED)])
    assert (context.turns, context.last_replied.settled) == ([Say("Do it.")], SETTLED)


@pytest.mark.parametrize(("images", "size"), [(MOST_IMAGES, 1), (4, MOST_IMAGE_BYTES // 4)])
def test_a_context_is_full_before_it_has_more_images_than_a_request_may(images, size):
    context, image = Context("", [OPENED]), Image("image/png", "A" * size, 1, 1)
    for _ in range(images):
        assert not context.is_full(1, 10**6)
        context.take(Replied(Reply("", (ToolCall("v", "view_image", "{}"),)), "m", SETTLED))
        context.take(Observed(ToolResult("v", "Shown.", image=image), "commit"))
    assert context.is_full(1, 10**6)
