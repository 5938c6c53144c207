"""The loopback provider refuses what the real APIs refuse; otherwise passing it proves nothing."""

import copy
import json
import threading
import tomllib
from http.client import HTTPConnection

import msgspec

from common.domain.mission.mission import ModelSpec
from tests.common.models.talk import ask, converse
from tests.loopback import Provider, call, steps

PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
LS = steps(call("bash", command="ls"))
GONE = object()
MARKED = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}

# A place in a valid request, what to put there, and words of the refusal.
DAMAGE = {
    "anthropic": [
        ("max_tokens", GONE, "max_tokens: Field required"),
        ("system", [MARKED] * 3, "maximum of 4"),
        ("system.0.text", " ", "non-whitespace"),
        ("system.0.text", "\ud83d", "not valid"),
        ("system.0.text", "x" * 10**6, "prompt is too long"),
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
        connection.request("POST", PATHS[seen.wire], json.dumps(body), headers)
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
