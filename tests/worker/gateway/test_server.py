"""A program's calls, between a real client and the loopback provider."""

import asyncio
import gzip
import threading

import anthropic
import openai
import pytest

from common.base.errors import NightcrewError
from tests.loopback import Fault, call, say, steps
from worker.gateway import answer, server

HI = say("Hello to you, at some length.")


def in_turn(*answers):
    left = list(answers)
    return lambda seen: left.pop(0)


async def through_the_sdk(opened, stream):
    variables, body = opened.variables, opened.body()
    if opened.wire == "anthropic":
        url, key = variables["ANTHROPIC_BASE_URL"], variables["ANTHROPIC_API_KEY"]
        client = anthropic.AsyncAnthropic(base_url=url, api_key=key, http_client=opened.client)
        if not stream:
            return (await client.messages.create(**body, max_tokens=100)).content[0].text
        async with client.messages.stream(**body, max_tokens=100) as events:
            return await events.get_final_text()
    url, key = variables["OPENAI_BASE_URL"], variables["OPENAI_API_KEY"]
    client = openai.AsyncOpenAI(base_url=url, api_key=key, http_client=opened.client)
    if opened.wire == "responses":
        if not stream:
            return (await client.responses.create(**body)).output_text
        async with client.responses.stream(**body) as events:
            return (await events.get_final_response()).output_text
    reply = await client.chat.completions.create(**body, stream=stream)
    if not stream:
        return reply.choices[0].message.content
    return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])


async def test_an_sdk_gets_its_replies_and_each_is_charged_as_billed(open_gateway, provider, wire):
    opened = await open_gateway(wire, steps(HI))
    async with opened.gateway:
        assert [await through_the_sdk(opened, stream) for stream in (True, False)] == [HI.text] * 2

    assert opened.ledger.spent.tokens == provider.tokens
    assert opened.ledger.spent.usd == pytest.approx(provider.usd)
    assert [step.reply.text for step in opened.job.stored] == [HI.text] * 2
    assert sum(opened.job.models.meters.model("worker", "small").answered.counts) == 2
    assert provider.key not in str(opened.variables)


async def test_the_cap_is_lowered_to_what_the_budget_leaves(open_gateway, provider, wire):
    long = steps(call("bash", command="ls").after_thinking(50_000))
    opened = await open_gateway(wire, long, {"tokens": 25_000})
    await opened.post(max_tokens=60_000, stream=True)

    assert 8192 <= provider.requests[0].max_output < provider.tokens <= 25_000
    assert "the budget left room for only" in opened.forwarder.spoilt


@pytest.mark.parametrize("heeded", ["max_tokens", "max_completion_tokens"])
async def test_the_cap_is_sent_under_the_name_that_the_server_heeds(open_gateway, provider, heeded):
    opened = await open_gateway("chat", steps(HI), cap_field=heeded)
    assert (await opened.post(max_completion_tokens=50)).status_code == 200
    assert provider.requests[0].max_output == 50


async def test_calls_that_come_together_go_out_one_by_one(open_gateway, provider):
    out = []
    opened = await open_gateway("chat", lambda seen: out.append(len(opened.ledger.out)) or HI)
    replies = await asyncio.gather(*(opened.post() for _ in range(5)))
    assert ([reply.status_code for reply in replies], out) == ([200] * 5, [1] * 5)


async def test_only_calls_with_the_token_reach_the_provider(open_gateway, provider, monkeypatch):
    monkeypatch.setattr(server, "MOST_BYTES", 5000)
    opened = await open_gateway("anthropic", steps(HI))
    client, zipped = opened.client, {"content-encoding": "gzip"}

    assert (await opened.post({"authorization": f"Bearer {provider.key}"})).status_code == 401
    assert (await client.get("/v1/models")).json()["data"][0]["id"] == "small"
    counted = await client.post("/v1/messages/count_tokens", json=opened.body(system="a" * 4000))
    assert 1000 < counted.json()["input_tokens"] < 1500
    assert (await client.get("/v1/files")).status_code == 404
    assert opened.forwarder.refusal is None
    for path in ("/v1/messages/batches", "/v1/files", "/v1/chat/completions"):
        assert (await client.post(path, json=opened.body())).status_code == 404
    packed = await client.post(opened.path, content=gzip.compress(b"{}"), headers=zipped)
    assert packed.status_code == 415
    assert (await opened.post(system="a" * 5000)).status_code == 413
    assert not provider.requests + provider.refusals

    await opened.post({"anthropic-beta": "effort-2025-11-24", "anthropic-workspace-id": "w"})
    headers = provider.requests[0].headers
    assert (headers["anthropic-beta"], headers.get("anthropic-workspace-id")) == (
        "effort-2025-11-24",
        None,
    )


async def test_an_outage_is_waited_out_unseen(open_gateway):
    script = in_turn(Fault(429, retry_after=0.2), HI)
    opened = await open_gateway("responses", script)
    assert (await opened.post(stream=True)).status_code == 200
    assert [report.ending for report in opened.job.reports] == ["rate_limit", "answered"]
    assert opened.gateway.waited() >= 0.19
    assert opened.forwarder.spoilt is None


async def test_no_error_of_the_providers_shows_the_key(open_gateway, provider, wire):
    telling = f"Something about {provider.key}"
    script = in_turn(Fault(400, message=telling), HI.interrupted(Fault(500, message=telling)))
    opened = await open_gateway(wire, script)
    refused, broken = await opened.post(), await opened.post(stream=True)

    assert (refused.status_code, broken.status_code) == (400, 200)
    assert "Something about [key]" in refused.text
    assert "broke off this reply" in broken.text
    assert provider.key not in refused.text + broken.text + str(opened.job.reports)
    assert opened.forwarder.spoilt
    assert opened.ledger.spent.usd >= provider.usd > 0


async def test_a_key_that_is_refused_ends_the_attempt_and_is_not_shown(open_gateway, provider):
    opened = await open_gateway("chat", steps(Fault(401, message="The key loopb***key is wrong")))
    assert "loopb" not in (await opened.post()).text
    with pytest.raises(NightcrewError, match="Check that TEST_KEY holds a key"):
        await opened.serving


async def test_a_call_that_the_program_leaves_is_charged_as_billed(open_gateway, provider):
    gone = threading.Event()
    opened = await open_gateway("anthropic", lambda seen: gone.wait(60) and HI)
    async with opened.gateway:
        asking = asyncio.create_task(opened.post(stream=True))
        await asyncio.to_thread(provider.wait_for, len)
        asking.cancel()
        opened.serving.cancel()
        await asyncio.wait([asking, opened.serving])
        gone.set()
    assert opened.ledger.spent.tokens == provider.tokens > 0


async def test_a_program_that_hangs_up_in_a_long_wait_is_not_at_fault(
    open_gateway, provider, monkeypatch
):
    monkeypatch.setattr("worker.gateway.forwarder.LONG_WAIT_SECONDS", 0.05)
    opened = await open_gateway("chat", steps(HI))
    opened.job.models.rest(opened.forwarder.model, 3600)
    async with opened.gateway:
        asking = asyncio.create_task(opened.post())
        while opened.gateway.waited() < 0.05:
            await asyncio.sleep(0.01)
        asking.cancel()
    assert opened.forwarder.hung_up
    assert not provider.requests


async def test_a_silent_stream_is_passed_on_as_it_comes_and_kept_alive(open_gateway, monkeypatch):
    monkeypatch.setattr(answer, "KEEP_ALIVE_SECONDS", 0.01)
    opened, heard = await open_gateway("anthropic", steps(HI.interrupted(Fault(hang=True)))), ""
    async with opened.client.stream("POST", opened.path, json=opened.body(stream=True)) as reply:
        async for line in reply.aiter_lines():
            if "event: ping" in (heard := heard + line):
                break
    assert heard.startswith("event: message_start")
    await opened.gateway.__aexit__(asyncio.CancelledError)
