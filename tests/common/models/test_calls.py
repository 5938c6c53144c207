"""Conversations stay valid on every wire, whatever the model or the transcript holds."""

import asyncio
import json
import threading

import pytest

from common.domain.protocol.conversation import Reply, Request, Say, ToolCall, ToolResult
from common.models.failure import ModelFailure
from tests.common.models.talk import ask, converse, extend
from tests.loopback import WIRES, Fault, call, calls, raw_call, refuse, say, steps

LS = call("bash", command="ls")
with_and_without_reasoning = pytest.mark.parametrize("reasoning", [False, True])


@with_and_without_reasoning
async def test_calls_and_their_results_make_the_round_trip(serve, provider, wire, reasoning):
    script = steps(calls(say("Looking."), LS, call("bash", command="é")), LS, say("Done."))
    model = await serve(wire, script, reasoning=reasoning)
    _, (first, _, last) = await converse(model, 3)

    assert (first.text, first.stop) == ("Looking.", "done")
    assert [json.loads(c.arguments)["command"] for c in first.calls] == ["ls", "é"]
    assert (last.text, last.calls) == ("Done.", ())
    seen = provider.requests[-1]
    assert (seen.system, seen.prompt) == ("You are a worker.\n\nThe goal.", "Do the task.")
    assert (seen.step, seen.tools, seen.results, seen.last) == (2, ["bash"], ["ok"] * 3, "ok")
    assert ("Thought 1." in seen.text) == reasoning


async def test_a_request_needs_no_system_prompt_or_tools(serve, wire):
    model = await serve(wire, steps(say("Hello.")))
    assert (await model.call(Request("", "", (Say("Hi."),), ()))).text == "Hello."


@with_and_without_reasoning
async def test_odd_replies_leave_the_next_request_valid(serve, provider, wire, reasoning):
    odd = [
        say(""),
        say(" \n"),
        say("half \ud83d a pair, and a \0"),
        raw_call("bash", '{"command": "ls'),
        raw_call("bash", "[1]"),
        raw_call("bash", ""),
        raw_call("bash", '{"command": "\\ud83d"}'),
        raw_call("functions.bash<|x|>", "{}"),
        calls(raw_call("bash", "{}", id="same"), raw_call("bash", "{}", id="same")),
        calls(raw_call("bash", "{}", id="same"), raw_call("bash", "{}", id="")),
        calls(LS, LS).truncated(),
        say("x").truncated(),
        refuse(),
        say("Done."),
    ]
    model = await serve(wire, steps(*odd), reasoning=reasoning)
    _, replies = await converse(model, len(odd), output="")

    assert replies[-1].text == "Done."
    ids = [call.id for reply in replies for call in reply.calls]
    assert all(ids)
    assert len(set(ids)) == len(ids) == len(provider.requests[-1].results)


async def test_a_call_cut_short_never_parses(serve, wire):
    model = await serve(wire, steps(calls(LS, call("bash", command="rm -r build/x")).truncated()))
    reply = await model.call(ask())

    assert reply.stop == "truncated"
    assert json.loads(reply.calls[0].arguments) == {"command": "ls"}
    with pytest.raises(json.JSONDecodeError):
        json.loads(reply.calls[1].arguments)


async def test_a_refusal_is_a_reply(serve, wire):
    reply = await (await serve(wire, steps(refuse("No.")))).call(ask())
    assert (reply.stop, reply.text, reply.calls) == ("refused", "No.", ())


async def test_the_output_cap_binds(serve, wire):
    script = steps(say("word " * 1000))
    model = await serve(wire, script, table={"max_output": 50}, cap_field="max_tokens")
    reply = await model.call(ask())
    assert (reply.stop, reply.usage.output) == ("truncated", 50)


async def test_an_api_proxy_that_refuses_the_old_cap_gets_the_new_one(serve, provider):
    model = await serve("chat", steps(say("Hi.")), cap_field="max_completion_tokens")
    await converse(model, 2)
    assert [seen.max_output for seen in provider.requests] == [8192, 8192]
    assert len(provider.refusals) == 1


@pytest.mark.parametrize("second", WIRES)
async def test_a_transcript_moves_to_another_model(serve, provider, wire, second):
    request, _ = await converse(await serve(wire, steps(LS), "first", reasoning=True), 2)
    await converse(await serve(second, steps(LS), "second", reasoning=True), 2, request)

    assert provider.requests[-1].step == 3
    assert "Thought 1." not in provider.requests[-1].text


async def test_an_untidy_transcript_is_accepted(serve, provider, wire):
    odd_id = "functions.bash:0/" * 9
    twice = (ToolCall(odd_id, "bash", "{"), ToolCall(odd_id, "", "{}"), ToolCall("lost", "x", "{}"))
    request = ask(
        Say("name \udcff and \0"),
        Say(""),
        Say("More."),
        Reply("", twice),
        Say("Early."),
        ToolResult(odd_id, "first \udcff"),
        ToolResult(odd_id, "", failed=True),
        ToolResult("stray", "orphan"),
        Reply("One."),
        Reply(""),
    )
    await (await serve(wire, steps(say("Fine.")))).call(request)

    seen = provider.requests[0]
    assert seen.results == ["first \ufffd", "(no output)", "This call was not run."]
    assert all(
        word in seen.text for word in ("name \ufffd and \ufffd", "More.", "Early.", "orphan")
    )


async def test_chat_reads_what_lax_servers_send(serve, provider):
    signed = {"google": {"thought_signature": "abc"}}
    made = {"function": {"name": "bash", "arguments": {"command": "ls"}}, "extra_content": signed}
    body = {
        "choices": [{"message": {"content": [{"text": "Hi."}], "tool_calls": [made]}}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40},
    }
    model = await serve("chat", steps(Fault(200, body=json.dumps(body))))
    reply = await model.call(ask())

    assert (reply.text, reply.calls[0].arguments) == ("Hi.", '{"command": "ls"}')
    assert reply.usage.output == 30
    # The loopback speaks for OpenAI, so its refusal shows that the signature was sent back.
    with pytest.raises(ModelFailure, match="extra_content"):
        await model.call(extend(ask(), reply))


@pytest.mark.slow
async def test_one_model_has_a_thousand_calls_in_flight(serve):
    count = 1001
    everyone = threading.Barrier(count, timeout=120)

    def script(seen):
        everyone.wait()
        return say(seen.prompt)

    model = await serve("chat", script)
    replies = await asyncio.gather(*(model.call(ask(Say(str(n)))) for n in range(count)))
    assert [reply.text for reply in replies] == [str(n) for n in range(count)]
