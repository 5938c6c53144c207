"""What the gateway lets through, what it refuses, and the bound that it puts on the rest."""

import json

import pytest

from common.domain.protocol.conversation import Reply, Usage
from tests.loopback import say, steps
from worker.gateway.refusal import Refusal
from worker.gateway.vetting import Vetter

HELLO = {"role": "user", "content": "Hello"}
PICTURE = "data:image/png;base64," + "A" * 400_000
FAR = "http://127.0.0.1:1/a.png"


def saying(*parts):
    return [{"role": "user", "content": list(parts)}]


def vet(vetter, wire, said=(HELLO,), betas="", **fields):
    body = {"model": "small", "input" if wire == "responses" else "messages": said} | fields
    return vetter.vet(wire, json.dumps(body).encode(), betas)


@pytest.fixture
def vetter(serve):
    async def vetter(wire, **table):
        return Vetter(await serve(wire, steps(say("Hi")), table=table))

    return vetter


def searching(**more):
    return [{"type": "web_search", **more}]


REFUSED = {
    "anthropic": [
        ({"model": "dear"}, "serves only small"),
        ({"tools": [{"type": "web_search_20250305", "name": "s"}]}, "own tool web_search_2025"),
        ({"tools": [{"type": "code_execution_20250825", "name": "c"}]}, "own tool code_exec"),
        ({"mcp_servers": []}, "the field mcp_servers"),
        ({"fallbacks": [{"model": "dear"}]}, "the field fallbacks"),
        ({"speed": "fast"}, "speed = fast.*under options"),
        ({"inference_geo": "us"}, "inference_geo"),
        ({"context_management": {"edits": [{"type": "compact_20260112"}]}}, "edit compact"),
        ({"said": saying({"type": "image", "source": {"type": "url", "url": FAR}})}, "would fetch"),
        ({"said": saying({"type": "document", "source": {"type": "base64"}})}, "type document"),
        (
            {"said": saying({"type": "tool_result", "content": [{"type": "container_upload"}]})},
            "container_upload",
        ),
        (
            {"said": saying({"type": "tool_addition", "tool": {"type": "tool_definition"}})},
            "tool_definition",
        ),
        ({"max_tokens": "many"}, "whole number"),
        ({"max_tokens": -1}, "whole number"),
        ({"said": [7]}, "not valid"),
        ({"tools": "all"}, "not valid"),
    ],
    "responses": [
        ({"tools": searching()}, "own tool web_search"),
        ({"tools": [{"type": "namespace", "tools": searching()}]}, "own tool web_search"),
        ({"tools": [{"type": "tool_search"}]}, "own tool tool_search"),
        ({"tool_choice": {"type": "image_generation"}}, "own tool image_generation"),
        ({"said": [{"type": "additional_tools", "tools": searching()}]}, "own tool web_search"),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"said": [{"id": "msg_1", "type": None}]}, "item_reference"),
        ({"said": saying({"type": "input_file", "file_id": "f"})}, "input_file"),
        ({"said": saying({"type": "input_image", "file_id": "f"})}, "would fetch"),
        ({"background": True}, "background"),
        ({"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        ({"service_tier": "priority"}, "service_tier = priority"),
    ],
    "chat": [
        ({"n": 2}, "n = 2"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"prediction": {}}, "prediction"),
        ({"models": ["dear"]}, "the field models"),
        ({"said": [{"role": "assistant", "audio": {"id": "a"}}]}, "audio"),
        (
            {
                "said": saying(
                    {"type": "image_url", "image_url": {"url": FAR, "image_url": PICTURE}}
                )
            },
            "would fetch",
        ),
    ],
}


async def test_what_cannot_be_bounded_is_refused_with_the_reason(vetter, wire):
    one = await vetter(wire)
    for fields, reason in REFUSED[wire]:
        with pytest.raises(Refusal, match=reason):
            vet(one, wire, **fields)
    for raw in (b"", b"[]", b"{}", b"\x1f\x8b", b'{"a":' * 100_000):
        with pytest.raises(Refusal, match="not valid"):
            one.vet(wire, raw)


async def test_a_long_cache_is_shortened_and_dear_betas_are_dropped(vetter):
    long, short = {"type": "ephemeral", "ttl": "1h"}, {"type": "ephemeral"}
    text, tool = {"type": "text", "text": "a"}, {"name": "t", "input_schema": {}}
    # A tool's input is the model's own JSON, whatever it looks like.
    use = {"type": "tool_use", "input": {"type": "image", "cache_control": long}}

    def request(mark):
        marked = {"cache_control": mark}
        fields = {"system": [text | marked], "tools": [tool | marked], **marked}
        return fields, saying(text | marked, use)

    fields, said = request(long)
    betas = "context-1m-2025-08-07, effort-2025-11-24,fast-mode-2026-02-01,effort-\nx"
    sent = vet(await vetter("anthropic"), "anthropic", said, betas, **fields).request

    fields, said = request(short)
    assert sent.body == {"model": "small", "messages": said, **fields}
    assert sent.betas == "effort-2025-11-24"


async def test_the_tables_options_have_the_last_word_and_nothing_is_stored(vetter):
    one = await vetter("responses", options={"service_tier": "flex"})
    body = vet(one, "responses", service_tier="priority", store=True).request.body
    assert (body["service_tier"], body["store"]) == ("flex", False)
    with pytest.raises(Refusal, match='Set api = "chat"'):
        vet(one, "chat")


async def test_an_image_is_scaled_down_and_bounded_by_that_and_not_by_its_bytes(vetter):
    image = {"type": "input_image", "image_url": PICTURE, "detail": "original"}
    sent = vet(await vetter("responses"), "responses", saying(image)).request
    assert sent.body["input"][0]["content"][0]["detail"] == "high"
    assert 19_384 < sent.size < 22_000


async def test_the_providers_count_bounds_only_a_request_that_extends_the_counted_one(vetter):
    one, text = await vetter("anthropic"), {"type": "text", "text": "a" * 40_000}
    first = vet(one, "anthropic", saying(text | {"cache_control": {"type": "ephemeral"}})).request
    one.learn(Reply("", usage=Usage(10_000, 3000), answers=first.fingerprint))
    thought = {"role": "assistant", "content": [{"type": "thinking", "signature": "s"}]}

    assert first.size > 40_000
    assert 10_000 < vet(one, "anthropic", [*saying(text), HELLO]).request.size < 10_100
    assert 13_000 < vet(one, "anthropic", [*saying(text), thought]).request.size < 13_200
    assert vet(one, "anthropic", [HELLO, *saying(text)]).request.size > 40_000
    assert vet(one, "anthropic", saying(text), system="New").request.size > 40_000


async def test_each_reference_to_a_deferred_tool_counts_as_its_description(vetter):
    tools = [{"name": "t", "description": "a" * 5000, "defer_loading": True}]
    said = saying(*[{"type": "tool_reference", "tool_name": "t"}] * 10)
    assert vet(await vetter("anthropic"), "anthropic", said, tools=tools).request.size > 55_000


@pytest.mark.parametrize(
    ("most", "least", "budget"), [(None, 20_001, 20_000), (4000, 4000, 3999), (500, 500, None)]
)
async def test_the_cap_stays_above_the_budget_for_thinking(vetter, most, least, budget):
    one, thinking = await vetter("anthropic", max_output=most), {"budget_tokens": 20_000}
    sent = vet(one, "anthropic", max_tokens=32_000, thinking=thinking).request
    assert (sent.least_cap, sent.body.get("thinking", {}).get("budget_tokens")) == (least, budget)
