"""An upper bound on a prompt's input tokens, with no tokenizer.

No token is shorter than a byte, so bytes bound any text, about four times too high. The
provider's own count for the previous request replaces that guess for all but the newest turns.
"""

import math
from hashlib import blake2b

import msgspec

from common.domain.protocol.conversation import Image, Reply
from common.models.prompt import Prompt, UserTurn

# Allowances for what providers and chat templates add around the text.
_PER_REQUEST = 128
_PER_PART = 32
# An image costs a token for each square of this many pixels, or up to twice that at OpenAI, until
# it is scaled down. Some models charge a fixed amount instead.
_PATCH_PIXELS, _MOST_PATCH_TOKENS, _PER_IMAGE = 28, 16_384, 3_000
# This model's tokens are cheap, so it is charged more of them for the same image.
_DEAR_IMAGES = "gpt-4o-mini", 48_200


def fingerprint(prompt: Prompt) -> str:
    """What a reply must remember of its prompt for its usage to serve as a measurement."""
    return f"{_digest((prompt.system, prompt.tools))}:{_digest(prompt.turns)}"


def image_bound(image: Image, model: str) -> int:
    if _DEAR_IMAGES[0] in model:
        return _DEAR_IMAGES[1]
    patches = math.ceil(image.width / _PATCH_PIXELS) * math.ceil(image.height / _PATCH_PIXELS)
    return _PER_IMAGE + min(2 * patches, _MOST_PATCH_TOKENS)


def input_bound(prompt: Prompt, tool_preamble: int, model: str) -> int:
    turns = prompt.turns
    for index in reversed(range(len(turns))):
        reply = turns[index]
        if not (isinstance(reply, Reply) and reply.answers):
            continue
        head, _, earlier = reply.answers.partition(":")
        if earlier != _digest(turns[:index]):
            break
        same_head = head == _digest((prompt.system, prompt.tools))
        measured = reply.usage.all_input + (0 if same_head else _head(prompt, tool_preamble))
        return measured + sum(_turn(turn, model) for turn in turns[index:])
    return _head(prompt, tool_preamble) + sum(_turn(turn, model) for turn in turns)


def _head(prompt: Prompt, tool_preamble: int) -> int:
    tools = sum(len(msgspec.json.encode(tool)) + _PER_PART for tool in prompt.tools)
    return _PER_REQUEST + _part(prompt.system) + (tools + tool_preamble if tools else 0)


def _turn(turn: UserTurn | Reply, model: str) -> int:
    if isinstance(turn, UserTurn):
        results = sum(_part(result.call_id, result.text) for result in turn.results)
        images = sum(image_bound(result.image, model) for result in turn.results if result.image)
        return results + images + sum(map(_part, turn.texts))
    framing = _PER_PART + sum(_part(call.id, call.name) for call in turn.calls)
    visible = len(turn.text.encode()) + sum(len(call.arguments.encode()) for call in turn.calls)
    # Reasoning comes back encrypted or summarised, so only the output count bounds it.
    content = visible + (turn.usage.output if turn.native else 0)
    if turn.answers:
        # The provider counted this text once. The quarter is for writing its JSON out afresh.
        content = min(content, turn.usage.output * 5 // 4)
    return framing + content


def _part(*texts: str) -> int:
    return _PER_PART + sum(len(text.encode()) for text in texts)


def _digest(value: object) -> str:
    return blake2b(msgspec.json.encode(value), digest_size=8).hexdigest()
