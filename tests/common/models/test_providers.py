"""What each provider's documentation says that it does, as the loopback server does it."""

import json

import pytest
from msgspec.structs import replace

from common.base.errors import NightcrewError
from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Say, Usage
from common.models import check_options, doubt_about_window
from common.models.limits import find_limits
from common.models.settings import wire_name
from tests.common.models.talk import BASH, ask, converse, failure_of
from tests.loopback import Fault, call, calls, refuse, say, steps

LS = call("bash", command="ls")
GUIDE = "A line of the style guide.\n" * 400


def spec(name, **keys):
    return ModelSpec(provider="anthropic" if "claude" in name else "openai", name=name, **keys)


@pytest.mark.parametrize(
    ("name", "window", "caps"),
    [
        ("claude-opus-5", 10**6, (64_000, 32_000, 16_000, 128_000)),
        ("claude-haiku-4-5-20251001", 200_000, (50_000, 32_000, 16_000, 64_000)),
        ("claude-opus-4-1", 200_000, (32_000, 32_000, 16_000, 32_000)),
        ("claude-3-haiku", 200_000, (4096,) * 4),
        ("gpt-6-sol", 10**6, (64_000, 32_000, 16_000, 128_000)),
        ("gpt-4o", 128_000, (16_384, 16_384, 16_000, 16_384)),
        ("unheard-of", 32_768, (8192, 8192, 8192, 16_384)),
    ],
)
def test_the_default_cap_fits_the_model_and_the_role(name, window, caps):
    limits = find_limits(spec(name), window)
    assert (*map(limits.first_cap, ("planner", "worker", "judge")), limits.most_cap) == caps


@pytest.mark.parametrize("context", [None, 40_000, 10**6])
def test_an_explicit_cap_is_never_changed(context):
    limits = find_limits(spec("claude-x", max_output=50_000, context=context), None)
    assert {limits.least_cap, limits.first_cap("planner"), limits.most_cap} == {50_000}
    assert limits.room >= 10_000


def test_the_cap_is_never_lowered_into_a_stated_budget_for_thinking():
    options = {"thinking": {"type": "enabled", "budget_tokens": 16_000}}
    assert find_limits(spec("claude-haiku-4-5", options=options), 200_000).least_cap == 20_096


def test_a_window_that_is_not_listed_is_taken_from_the_family_and_told():
    local = "http://127.0.0.1/v1"
    for unlisted, window in (
        (spec("claude-opus-9"), "200,000"),
        (spec("gemini-3.1-pro-preview", base_url=local), "1,000,000"),
        (spec("llama", base_url=local), "32,768"),
    ):
        assert f"taken to be {window} tokens. Set context" in doubt_about_window(unlisted)
    assert doubt_about_window(spec("claude-opus-5")) is None
    assert "leaves little" in doubt_about_window(spec("m", context=9000, max_output=8000))


async def test_a_default_cap_above_the_servers_limit_is_lowered_to_it(serve, provider, wire):
    model = await serve(wire, steps(LS), "m-20250514", most_output=12_000)
    for _ in range(2):
        assert (await model.call(ask(), cap=32_000)).cap == 12_000
    assert (len(provider.refusals), model.most_cap) == (1, 12_000)

    explicit = await serve(wire, steps(LS), table={"max_output": 32_000}, most_output=12_000)
    assert "max_output" in str(await failure_of(explicit))


async def test_a_raised_cap_that_overflows_the_real_window_is_lowered(serve):
    model = await serve("chat", steps(LS), table={"context": 10**6}, window=20_000)
    assert (await model.call(ask(), cap=32_000)).cap == 8192


@pytest.mark.parametrize("edit", [{"shared": "A new goal."}, {"tools": (replace(BASH, name="b"),)}])
async def test_thinking_is_not_sent_after_a_prompt_that_has_changed(serve, provider, edit):
    model = await serve("anthropic", steps(LS), reasoning=True)
    request, _ = await converse(model, 2)
    await converse(model, 3, replace(request, **edit))

    assert not provider.refusals
    thoughts = [n for n in range(1, 6) if f"Thought {n}." in provider.requests[-1].text]
    assert thoughts == [3, 4]


@pytest.mark.parametrize("wire", ["anthropic", "responses"])
async def test_reasoning_that_the_server_no_longer_accepts_is_left_out(serve, provider, wire):
    model = await serve(wire, steps(say("Hm.")), reasoning=True)
    request, (reply,) = await converse(model, 1)
    # As after a change of account.
    seal = provider._models["small"].seal("Thought 1.")
    stale = replace(reply, native=reply.native.replace(seal, "0"))
    await converse(model, 3, ask(request.turns[0], stale, Say("Go on.")))

    assert len(provider.refusals) == 1
    assert "Thought 2." in provider.requests[-1].text


async def test_a_refusal_keeps_its_category_and_explanation(serve):
    for streaming in ("streams", "ignores"):
        script = steps(refuse("It looks like malware.", category="cyber"))
        reply = await (await serve("anthropic", script, streaming=streaming)).call(ask())
        assert (reply.stop, reply.reason) == ("refused", "cyber: It looks like malware.")


@pytest.mark.parametrize("wire", ["chat", "responses"])
async def test_a_block_is_told_from_a_bad_key_and_a_bad_option(serve, wire):
    faults = [Fault(400, code=code) for code in ("invalid_prompt", "bio_policy", "cyber_policy")]
    faults.append(Fault(403, code="misalignment_policy_violation"))
    model = await serve(wire, lambda seen: faults[int(seen.prompt)])
    for index, fault in enumerate(faults):
        failure = await failure_of(model, ask(Say(str(index))))
        assert (failure.kind, failure.maybe_billed) == ("blocked", False)
        assert fault.code in str(failure)


async def test_a_block_in_mid_stream_is_a_refusal_at_the_worst_case(serve):
    script = steps(say("word " * 50).interrupted(Fault(400, code="bio_policy")))
    reply = await (await serve("responses", script)).call(ask())
    assert (reply.stop, reply.usage.output) == ("refused", 8192)
    assert "bio_policy" in reply.reason


def test_openais_own_address_selects_responses_unless_an_option_is_for_chat():
    own = {"base_url": "https://eu.api.openai.com/v1"}
    assert wire_name(spec("gpt-6", **own)) == "responses"
    assert wire_name(spec("gpt-6", **own, api="chat")) == "chat"
    assert wire_name(spec("gpt-6", **own, options={"reasoning_effort": "none"})) == "chat"


async def test_a_model_that_takes_no_tools_on_chat_names_the_api_to_set(serve):
    failure = await failure_of(await serve("chat", steps(LS), vendor="openai", reasoning=True))
    assert failure.kind == "auth"
    assert 'Set api = "responses"' in str(failure)


async def test_api_proxies_errors_are_read_as_they_are_meant(serve):
    def error(**fields):
        return json.dumps({"error": {"message": "No.", **fields}})

    held = error(code=402, metadata={"limit_source": "openrouter_in_flight_budget"})
    gemini = "The input token count (1200000) exceeds the maximum number of tokens allowed."
    late = {"choices": [{"message": {}, "finish_reason": "error", "error": {"code": 429}}]}
    cases = [
        (Fault(402, retry_after=3, body=held), "rate_limit"),
        (Fault(402, body=error(code=402, metadata={"limit_source": "openrouter_credits"})), "auth"),
        (Fault(400, body=f"[{error(message=gemini)}]"), "context"),
        (Fault(422, body=error(type="budget_exceeded")), "auth"),
        (Fault(200, body=json.dumps(late)), "rate_limit"),
    ]
    model = await serve("chat", lambda seen: cases[int(seen.prompt)][0])
    for index, (fault, kind) in enumerate(cases):
        failure = await failure_of(model, ask(Say(str(index))))
        assert (failure.kind, failure.retry_after) == (kind, fault.retry_after)


@pytest.mark.parametrize(
    ("name", "options"),
    [("anthropic/claude-opus-5", {}), ("alias", {"cache_control": {"type": "ephemeral"}})],
)
async def test_claude_behind_an_api_proxy_is_cached(serve, provider, name, options):
    model = await serve("chat", steps(LS), name, {"options": options}, vendor="openrouter")
    _, replies = await converse(model, 3, ask(shared=GUIDE))

    assert replies[2].usage.cache_read == replies[1].usage.all_input
    assert sum(model.usd(reply.usage) for reply in replies) == pytest.approx(provider.usd)


async def test_breakpoints_are_priced_and_are_dropped_for_a_server_that_knows_none(serve, provider):
    model = await serve("chat", steps(LS), "claude-x", {"price": {"input": 4, "output": 0}})
    await converse(model, 2)
    assert (len(provider.refusals), model.usd(Usage(cache_write=10**6))) == (1, 5)
    with pytest.raises(NightcrewError, match="cache_control"):
        check_options(spec("m", options={"cache_control": {"type": "ephemeral", "ttl": "1h"}}))


@pytest.mark.parametrize("vendor", ["gemini", "deepseek"])
@pytest.mark.parametrize("known", [True, False])
async def test_gemini_and_deepseek_go_on_from_another_models_calls(serve, provider, vendor, known):
    request, _ = await converse(await serve("anthropic", steps(calls(LS, LS), say("Hm."))), 2)
    name = f"{vendor}-9" if known else "alias"
    second = await serve("chat", steps(LS), name, vendor=vendor, reasoning=vendor == "deepseek")
    await converse(second, 3, request)

    assert provider.requests[-1].step == 4
    assert len(provider.refusals) == (not known)


async def test_a_short_prefix_is_cached_only_by_a_model_with_a_low_minimum(serve, provider):
    for name, minimum in (("opus", 512), ("haiku", 4096)):
        model = await serve("anthropic", steps(LS), name, cache_minimum=minimum)
        _, (_, second) = await converse(model, 2, ask(shared=GUIDE))
        assert bool(second.usage.cache_read) == (name == "opus")
