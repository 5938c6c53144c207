"""Reservations cover the provider's own bill, and caches are hit."""

import pytest
from msgspec.structs import replace

from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Say, Usage
from common.models import is_priced
from tests.common.models.talk import ask, converse, extend, worst_case
from tests.loopback import call, calls, say, steps

LS = call("bash", command="ls")
GUIDE = "A line of the style guide.\n" * 400


@pytest.mark.parametrize("reasoning", [False, True])
async def test_the_worst_case_covers_the_bill_and_stays_close(serve, provider, wire, reasoning):
    script = steps(call("bash", command="日本語" * 50).costing(10**6), LS)
    model = await serve(wire, script, reasoning=reasoning, table={"max_output": 200})
    request, spent = ask(shared=GUIDE), 0.0
    for step in range(6):
        bound, worst = model.input_bound(request), worst_case(model, request)
        reply = await model.call(request)
        seen = provider.requests[-1]
        assert reply.usage == Usage(**vars(seen.usage))
        assert seen.usage.all_input <= bound
        assert seen.usage.total <= worst.tokens
        assert seen.usd <= worst.usd
        assert step == 0 or bound < seen.usage.all_input + 400
        spent += model.usd(reply.usage)
        request = extend(request, reply, "output " * 20)
    assert spent == pytest.approx(provider.usd)


@pytest.mark.parametrize("edit", ["shared", "first turn"])
async def test_the_bound_holds_after_an_edit_to_what_was_measured(serve, provider, wire, edit):
    model = await serve(wire, steps(LS))
    request, _ = await converse(model, 2)
    if edit == "shared":
        request = replace(request, shared=GUIDE)
    else:
        request = replace(request, turns=(Say(GUIDE), *request.turns[1:]))
    await model.call(request)
    assert provider.requests[-1].usage.all_input <= model.input_bound(request)


async def test_another_models_count_is_no_measurement(serve, wire):
    first, second = await serve(wire, steps(LS), "first"), await serve(wire, steps(LS), "second")
    request, _ = await converse(first, 1, ask(shared=GUIDE))
    assert first.input_bound(request) < len(GUIDE) < second.input_bound(request)


async def test_a_reply_without_usage_counts_at_the_worst_case(serve, wire):
    model = await serve(wire, steps(say("Hi.").without_usage()))
    reply, worst = await model.call(ask()), worst_case(model, ask())

    assert (reply.usage.total, model.usd(reply.usage)) == (worst.tokens, worst.usd)
    assert model.input_bound(extend(ask(), reply)) < model.input_bound(ask()) + 100


async def test_tasks_share_a_cached_prefix_and_conversations_extend_it(serve, provider, wire):
    model = await serve(wire, steps(LS), reasoning=True)
    for task in range(3):
        await converse(model, 20, ask(Say(f"Task {task}."), shared=GUIDE), "output " * 40)

    assert provider.requests[20].usage.cache_read > len(GUIDE) / 4 - 128
    assert provider.usage.cache_read > 0.93 * provider.usage.all_input


async def test_a_reply_of_many_calls_does_not_lose_the_cache(serve, provider):
    model = await serve("anthropic", steps(calls(*[LS] * 30)))
    await converse(model, 3, ask(shared=GUIDE))
    assert provider.requests[2].usage.cache_read == provider.requests[1].usage.all_input


async def test_listed_models_bring_their_price_and_window(hosted):
    model = await hosted(provider="anthropic", name="claude-sonnet-4-5")

    assert (model.limits.window, model.limits.least_cap) == (200_000, 8192)
    assert model.usd(Usage(1000, 1000, 1000, 1000)) == pytest.approx((3 + 15 + 0.3 + 3.75) / 1000)
    short, long = ask(), ask(Say("x" * 250_000))
    assert worst_case(model, short).usd * 1e6 == pytest.approx(
        model.input_bound(short) * 3.75 + 8192 * 15
    )
    assert worst_case(model, long).usd * 1e6 == pytest.approx(
        model.input_bound(long) * 7.5 + 8192 * 22.5
    )


async def test_a_dearer_service_tier_is_priced(hosted):
    plain = await hosted(provider="openai", name="gpt-5")
    quick = await hosted(provider="openai", name="gpt-5", options={"service_tier": "priority"})
    assert worst_case(quick, ask()).usd > worst_case(plain, ask()).usd > 0


async def test_a_stated_price_wins(hosted):
    model = await hosted(provider="openai", name="gpt-5", price={"input": 2, "output": 3})
    assert model.usd(Usage(10**6, 10**6, 10**6, 10**6)) == 9


async def test_an_unknown_model_is_free_and_has_the_default_window(serve):
    model = await serve("chat", steps(LS), "gpt-5", {"price": None, "context": None})
    assert not is_priced(model.spec)
    assert (worst_case(model, ask()).usd, model.limits.window) == (0, 32_768)


async def test_the_smallest_cap_takes_at_most_a_quarter_of_the_window(serve):
    assert (await serve("chat", steps(LS), window=4000)).limits.least_cap == 1000


def test_only_listed_hosted_models_are_priced():
    assert is_priced(ModelSpec(provider="openai", name="gpt-5"))
    assert not is_priced(ModelSpec(provider="anthropic", name="no-such-model"))
