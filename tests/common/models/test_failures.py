"""Each failure has the right kind, costs one request, and says whether it may be billed."""

import json
import socket
import time
import traceback
from email.utils import formatdate

import pytest

from common.domain.protocol.conversation import Say
from tests.common.models.talk import ask, failure_of
from tests.loopback import Fault, say, steps


async def test_faults_are_told_apart_and_never_retried(serve, provider, wire):
    llama = {"error": {"type": "exceed_context_size_error", "message": "try increasing it"}}
    failed = {"error": {"code": "server_error", "message": "Failed."}, "output": []}
    cases = [
        (Fault(429), "rate_limit", False),
        (Fault(429, code="insufficient_quota"), "auth", False),
        (Fault(429, code="enforced_spend_limit_reached"), "auth", False),
        (Fault(400, message="Your credit balance is too low"), "auth", False),
        (Fault(402), "auth", False),
        (Fault(403), "auth", False),
        (Fault(307, headers={"location": provider.base_url(wire)}), "auth", False),
        (Fault(400), "bad_request", False),
        (Fault(413), "context", False),
        (Fault(400, body=json.dumps(llama)), "context", False),
        (Fault(500), "outage", False),
        (Fault(529), "outage", False),
        (Fault(502, body="<html>No upstream</html>"), "outage", False),
        (Fault(504), "outage", True),
        (Fault(cut=True), "outage", True),
        (Fault(200, body="<html>"), "outage", True),
        (Fault(200, body="{}"), "outage", True),
        (Fault(200, body="[]"), "outage", True),
        (Fault(200, body=json.dumps(failed)), "outage", True),
    ]
    model = await serve(wire, lambda seen: cases[int(seen.prompt)][0])
    for index, (fault, kind, billed) in enumerate(cases):
        failure = await failure_of(model, ask(Say(str(index))))
        assert (failure.kind, failure.maybe_billed) == (kind, billed), fault
        assert len(provider.requests) == index + 1


async def test_retry_after_is_read_in_every_form(serve, wire):
    cases = [
        (Fault(429, retry_after=7), 7),
        (Fault(429, retry_after=2, headers={"retry-after-ms": "1500"}), 1.5),
        (Fault(503, formatdate(time.time() + 3600, usegmt=True)), pytest.approx(3600, abs=120)),
        (Fault(429, formatdate(0, usegmt=True)), 0),
        (Fault(429, retry_after="soon"), None),
        (Fault(429, retry_after="inf"), None),
        (Fault(429), None),
    ]
    model = await serve(wire, lambda seen: cases[int(seen.prompt)][0])
    for index, (_, wait) in enumerate(cases):
        assert (await failure_of(model, ask(Say(str(index))))).retry_after == wait


async def test_a_wrong_key_is_named_by_its_variable_and_never_shown(serve, wire, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "wrong-dummy-key")
    failure = await failure_of(await serve(wire, steps(say("Hi."))))

    assert failure.kind == "auth"
    assert "TEST_KEY" in str(failure)
    assert "wrong-dummy-key" not in "".join(traceback.format_exception(failure))


async def test_an_unknown_model_is_past_retrying(serve, wire):
    failure = await failure_of(await serve(wire, steps(say("Hi.")), table={"name": "smal"}))
    assert failure.kind == "auth"
    assert "Check the model's name" in str(failure)


async def test_a_prompt_over_the_window_is_a_context_failure(serve, wire):
    model = await serve(wire, steps(say("Hi.")), window=1000)
    assert (await failure_of(model, ask(Say("x" * 5000)))).kind == "context"


async def test_a_timeout_may_be_billed(serve, wire):
    failure = await failure_of(
        await serve(wire, steps(Fault(hang=True)), table={"timeout": "0.2s"})
    )
    assert (failure.kind, failure.maybe_billed) == ("outage", True)
    assert "raise its timeout" in str(failure)


async def test_a_server_that_is_down_bills_nothing(serve, wire):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        model = await serve(wire, steps(say("Hi.")), table={"base_url": f"http://{address}"})
        failure = await failure_of(model)
    assert (failure.kind, failure.maybe_billed) == ("outage", False)
    assert address in str(failure)
