"""Replies are streamed, and one that breaks off or ends oddly is never taken for finished."""

import json

import pytest

from common.domain.protocol.conversation import Say, ToolCall, Usage
from tests.common.models.talk import ask, converse, failure_of
from tests.loopback import Fault, call, calls, say, steps
from tests.loopback.streams import frame

LS = call("bash", command="ls")
LONG = calls(say("Some words. " * 10), call("bash", command="rm -r build/" + "x" * 100))


def stream(*events):
    text = b"".join(map(frame, events)).decode()
    # The type is left as JSON's, as some API proxies leave it.
    return Fault(200, body=text)


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


async def test_a_streamed_reply_is_the_same_as_a_whole_one(serve, provider, wire):
    replies = []
    for streaming in ("streams", "ignores"):
        model = await serve(wire, steps(LONG), streaming=streaming)
        replies.append(await model.call(ask(), cap=60_000))
        assert model.streamed == (streaming == "streams")
        assert provider.requests[-1].body["stream"] is True
    one, other = ((r.text, r.calls[0].arguments, r.stop, r.usage) for r in replies)
    assert one == other
    assert replies[0].usage == Usage(**vars(provider.requests[0].usage))


async def test_a_server_that_refuses_to_stream_is_asked_only_once(serve, provider, wire):
    _, replies = await converse(await serve(wire, steps(LS), streaming="refuses"), 3)
    assert all(reply.calls for reply in replies)
    assert (len(provider.refusals), len(provider.requests)) == (1, 3)


async def test_a_stream_with_no_usage_costs_its_worst_case_once(serve, provider, wire):
    _, (first, second) = await converse(await serve(wire, steps(LS), streaming="uncounted"), 2)
    assert first.usage.output == 8192
    assert second.usage == Usage(**vars(provider.requests[1].usage))


async def test_a_stream_that_breaks_off_is_no_reply_and_may_be_billed_in_full(serve, wire):
    faults = [Fault(cut=True), Fault(200), Fault(500), Fault(529, message="Overloaded")]
    model = await serve(wire, lambda seen: LONG.interrupted(faults[int(seen.prompt)]))
    for index, fault in enumerate(faults):
        failure = await failure_of(model, ask(Say(str(index))))
        assert (failure.kind, failure.maybe_billed, failure.usage) == ("outage", True, None), fault
        assert failure.overloaded == (fault.status == 529)


async def test_an_error_before_any_output_costs_at_most_the_input(serve):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    model = await serve("anthropic", steps(stream(overloaded)))
    failure = await failure_of(model)
    assert (failure.usage.all_input, failure.usage.output) == (model.input_bound(ask()), 0)

    too_long = {"type": "error", "code": "context_length_exceeded", "message": "Too long."}
    failure = await failure_of(await serve("responses", steps(stream(too_long))))
    assert (failure.kind, failure.maybe_billed) == ("context", False)


async def test_silence_times_out(serve, wire):
    script = steps(LONG.interrupted(Fault(hang=True)))
    failure = await failure_of(await serve(wire, script, table={"timeout": "0.1s"}))
    assert (failure.kind, failure.maybe_billed) == ("outage", True)
    assert "raise its timeout" in str(failure)


async def test_keep_alives_alone_do_not_hold_a_call_for_ever(serve):
    script = steps(LONG.interrupted(Fault(hang=True, body=": still here")))
    failure = await failure_of(await serve("chat", script, table={"timeout": "0.1s"}))
    assert "raise its timeout" in str(failure)


async def test_a_reply_may_take_longer_than_the_timeout_while_it_flows(serve):
    model = await serve("chat", steps(say("word " * 300).over(2.5)), table={"timeout": "2s"})
    assert (await model.call(ask())).text == "word " * 300


@pytest.mark.parametrize("streaming", ["streams", "ignores"])
@pytest.mark.parametrize("ending", ["error", ""])
async def test_a_failed_or_missing_ending_is_an_outage(serve, wire, streaming, ending):
    script = steps(say("Nothing to do.").ended_by(ending))
    failure = await failure_of(await serve(wire, script, streaming=streaming))
    assert (failure.kind, failure.maybe_billed) == ("outage", True)


async def test_a_reply_that_ends_in_an_error_costs_what_it_reports(serve, provider):
    failure = await failure_of(await serve("chat", steps(LS.ended_by("error"))))
    assert failure.usage == Usage(**vars(provider.usage))


async def test_an_unknown_ending_is_not_done_and_its_last_call_never_runs(serve, wire):
    reply = await (await serve(wire, steps(LS.ended_by("novel")))).call(ask())
    assert (reply.stop, reply.reason) == ("truncated", "novel")
    with pytest.raises(json.JSONDecodeError):
        json.loads(reply.calls[0].arguments)


async def test_chat_joins_what_lax_servers_stream(serve):
    def piece(name=None, arguments="", **more):
        return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])

    def thought(**detail):
        return chunk(reasoning_details=[{"type": "reasoning.text", "index": 0, **detail}])

    events = (
        ": a comment",
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 1}},
        *(thought(text="Hm"), thought(text="m."), thought(signature="s")),
        *(chunk(content="\ud83d"), chunk(content="\ude00")),
        *(piece("a", "{}"), piece("b", {"x": 1})),
        *(piece("c", "{", index=0, id="1"), piece("c", "}", index=0, id="1")),
        piece("d", "{}", index=0, id="2"),
        chunk("STOP") | {"usage": {"prompt_tokens": 10, "completion_tokens": 7}},
    )
    reply = await (await serve("chat", steps(stream(*events)))).call(ask())

    assert (reply.text, reply.stop, reply.usage) == ("😀", "done", Usage(10, 7))
    assert [(c.name, c.arguments) for c in reply.calls[:2]] == [("a", "{}"), ("b", '{"x": 1}')]
    assert reply.calls[2:] == (ToolCall("1", "c", "{}"), ToolCall("2", "d", "{}"))
    (detail,) = json.loads(reply.native)["reasoning"]["reasoning_details"]
    assert (detail["text"], detail["signature"]) == ("Hmm.", "s")
