"""The loopback provider refuses what the real APIs refuse; otherwise passing it proves nothing."""

import copy
import json
import threading
import tomllib
from http.client import HTTPConnection

import anthropic
import msgspec
import openai

from common.domain.mission.mission import ModelSpec
from tests.common.models.talk import ask, converse
from tests.loopback import Provider, call, calls, say, steps

PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
LS = steps(call("bash", command="ls"))
GONE = object()
MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}

# A place in a valid request, what to put there, and words of the refusal.
DAMAGE = {
    "anthropic": [
        ("max_tokens", GONE, "max_tokens: Field required"),
        ("messages.2.content.1", [MARKED] * 3, "maximum of 4"),
        ("system.0.text", "Another goal.", "bound to a different conversation"),
        ("tools.0.description", "Reworded.", "bound to a different conversation"),
        ("system.0.text", " ", "non-whitespace"),
        ("system.0.text", "\ud83d", "not valid"),
        ("messages.2.content.0.content", "x" * 10**6, "prompt is too long"),
        ("tools.0.name", "a b", "pattern"),
        ("messages.1", GONE, "unexpected `tool_use_id`"),
        ("messages.2", GONE, "must end with a user"),
        ("messages.2.content", "text", "without `tool_result`"),
        ("messages.1.content.0", GONE, "reasoning"),
        ("messages.1.content.0.thinking", "other", "signature"),
        ("messages.1.content.1.id", "a:b", "pattern"),
    ],
    "chat": [
        ("max_completion_tokens", 5, "not allowed"),
        ("tools", [], "empty array"),
        ("tools.0.function.name", "a b", "pattern"),
        ("messages.1.content", "x" * 10**6, "maximum context length"),
        ("messages.2", GONE, "must respond to"),
        ("messages.3", GONE, "must be followed by tool messages"),
        ("messages.2.reasoning_content", GONE, "reasoning"),
        ("messages.2.tool_calls.0.id", "x" * 41, "40 characters"),
        ("messages.2.tool_calls.0.function.arguments", "{", "parse"),
    ],
    "responses": [
        ("max_output_tokens", 1, "at least 16"),
        ("tools.0.name", "a b", "pattern"),
        ("input.1.content", "x" * 10**6, "context window"),
        ("input.2", GONE, "reasoning"),
        ("input.2.encrypted_content", "00.00", "could not be verified"),
        ("input.2.encrypted_content", GONE, "not persisted"),
        ("input.3", GONE, "required following item"),
        ("input.4", GONE, "No tool output"),
        ("input.4.call_id", "other", "No tool call"),
    ],
}


def post(provider, seen, body, without=None):
    kept = {"authorization", "content-type", "anthropic-version"} - {without}
    headers = {name: value for name, value in seen.headers.items() if name in kept}
    connection = HTTPConnection("127.0.0.1", provider.port)
    try:
        whole = {name: value for name, value in body.items() if not name.startswith("stream")}
        connection.request("POST", PATHS[seen.wire], json.dumps(whole), headers)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def damaged(body, path, value):
    body = place = copy.deepcopy(body)
    *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in parents:
        place = place[step]
    if value is GONE:
        del place[last]
    elif last == len(place):
        place += value
    else:
        place[last] = value
    return body


async def test_invalid_requests_are_refused_and_not_billed(serve, provider, wire):
    await converse(await serve(wire, LS, reasoning=True), 2)
    seen = provider.requests[-1]
    assert post(provider, seen, seen.body)[0] == 200
    bill = provider.usd

    cases = [*DAMAGE[wire], ("surprise", 1, "Extra inputs"), ("model", "other", "other")]
    for path, value, words in cases:
        status, body = post(provider, seen, damaged(seen.body, path, value))
        assert status in (400, 404), path
        assert words in body["error"]["message"], path
    assert len(provider.refusals) == len(cases)
    assert post(provider, seen, seen.body, without="authorization")[0] == 401
    assert provider.usd == bill


async def test_anthropic_needs_a_version_and_caches_only_at_breakpoints(serve, provider):
    await (await serve("anthropic", LS)).call(ask(shared="guide " * 1000))
    seen = provider.requests[0]
    assert post(provider, seen, seen.body, without="anthropic-version")[0] == 400

    unmarked = damaged(seen.body, "system.0.cache_control", GONE)
    unmarked = damaged(unmarked, "messages.0.content.0.cache_control", GONE)
    assert post(provider, seen, unmarked)[1]["usage"]["cache_read_input_tokens"] == 0
    assert post(provider, seen, seen.body)[1]["usage"]["cache_read_input_tokens"] > 1024


async def test_a_short_prefix_is_not_cached(serve, provider, wire):
    await converse(await serve(wire, LS), 3, ask(shared="guide " * 200))
    assert provider.usage.cache_read == provider.usage.cache_write == 0


def test_the_sdks_own_helpers_rebuild_a_reply_from_its_stream(provider):
    text, arguments = "A text of more than one piece.", {"command": "echo é, in several pieces"}
    provider.add("m", steps(calls(say(text), call("bash", **arguments))), reasoning=True)
    hello = [{"role": "user", "content": "Hi."}]

    with (
        anthropic.Anthropic(base_url=provider.base_url("anthropic"), api_key=provider.key) as api,
        api.messages.stream(model="m", max_tokens=99, messages=hello) as stream,
    ):
        message = stream.get_final_message()
    thought, said, used = message.content
    assert (thought.thinking, said.text, used.input) == ("Thought 1.", text, arguments)
    assert (message.stop_reason, message.usage.output_tokens) == ("tool_use", provider.usage.output)

    with openai.OpenAI(base_url=provider.base_url("chat"), api_key=provider.key) as api:
        counted = {"include_usage": True}
        with api.chat.completions.stream(model="m", messages=hello, stream_options=counted) as one:
            completion = one.get_final_completion()
        with api.responses.stream(model="m", input=hello) as other:
            deltas = [event.delta for event in other if event.type.endswith(".delta")]
            response = other.get_final_response()
    reply = completion.choices[0].message
    assert (reply.content, json.loads(reply.tool_calls[0].function.arguments)) == (text, arguments)
    assert completion.usage.total_tokens == provider.requests[1].usage.total
    assert "".join(deltas) == response.output_text + response.output[-1].arguments
    assert (response.output_text, response.status) == (text, "completed")


def test_its_table_is_a_valid_model(provider, wire):
    provider.add("small", LS, window=9000)
    table = tomllib.loads(provider.toml("label", "small", wire, options={"seed": 1}))
    spec = msgspec.convert(table["models"]["label"], ModelSpec)
    assert (spec.context, spec.price.output, spec.options) == (9000, 5, {"seed": 1})


def test_it_closes_while_a_script_is_blocked():
    release = threading.Event()
    with Provider() as provider:
        provider.add("small", lambda seen: release.wait() and call("bash"))
        connection = HTTPConnection("127.0.0.1", provider.port)
        body = json.dumps({"model": "small", "input": "Hi."})
        headers = {"authorization": f"Bearer {provider.key}", "content-type": "application/json"}
        connection.request("POST", PATHS["responses"], body, headers)
        provider.wait_for(len)
    release.set()
    connection.close()
