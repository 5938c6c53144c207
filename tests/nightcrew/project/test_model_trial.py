"""`check --call-models`."""

import re

import msgspec
import pytest

from common.base.errors import NightcrewError
from common.domain.mission.mission import Mission
from nightcrew.project.checking.model_trial import CAP, try_models
from tests.common.models.conftest import scrubbed_environment  # noqa: F401
from tests.loopback import WIRES, Fault, call, say, steps

READY = steps(call("ready", word="yes").costing(10**6))


def mission(tables, **budget):
    keys = {"name": "m", "goal": "g", "planner": {"glob": "*"}, "judge": {"gate": "true"}}
    rungs = [{"model": label} for label in (*tables, *tables)]
    return msgspec.convert(keys | {"worker": rungs, "models": tables, "budget": budget}, Mission)


async def test_each_model_gets_one_call_within_the_stated_ceiling(provider, capsys):
    provider.add("claude-opus-5", READY, price=(5, 25))
    await try_models(mission({wire: provider.table("claude-opus-5", wire) for wire in WIRES}))

    out = capsys.readouterr().out
    assert sorted((seen.wire, seen.max_output) for seen in provider.requests) == [
        (wire, CAP) for wire in WIRES
    ]
    assert provider.usd <= float(re.search(r"3 calls, for at most .* \$([\d.]+)\.", out)[1]) < 0.12
    assert "Wire: OpenAI Responses, streamed" in out
    for words in (
        "Key: TEST_KEY, and",
        "called the tool",
        "200,000 tokens",
        "$5 for input and $25",
    ):
        assert out.count(words) == 3


async def test_every_mistake_is_told_in_one_go(provider, capsys, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "wrong-dummy-key")
    provider.add("good", READY)
    provider.add("wordy", steps(say("Yes.")))
    provider.add("thinker", steps(call("ready").after_thinking(5000)))
    provider.add("new", READY, vendor="openai", reasoning=True)
    provider.add("down", steps(Fault(503)))
    tables = {name: provider.table(name, "chat") for name in ("wordy", "thinker", "new", "down")}
    tables["key"] = provider.table("good", "chat", "OTHER_KEY")
    tables["bare"] = provider.table("good", "chat", price=None, context=None)

    with pytest.raises(NightcrewError, match=r"failed for wordy, new, down.*key"):
        await try_models(mission(tables))

    out = capsys.readouterr().out
    advice = ("it called none", "Warning: it used all", 'api = "responses"', "Check that OTHER_KEY")
    for words in (*advice, "answered 503", "32,768 tokens (assumed)", "Price: not known"):
        assert words in out
    assert "wrong-dummy-key" not in out


async def test_the_missions_budget_binds_the_trial(provider):
    provider.add("m", READY)
    with pytest.raises(NightcrewError, match=r"No model was called: budget\.usd"):
        await try_models(mission({"m": provider.table("m", "chat")}, usd=0.001))
    assert not provider.requests


def test_check_calls_a_model_only_when_asked(project, provider):
    project.numbered(1)
    project.mission(worker={"model": project.model(provider, "m", READY, table={"context": None})})

    plain = project.start("check").finish(0)
    assert "--call-models" in plain.out
    assert "taken to be 32,768 tokens" in plain.err
    assert not provider.requests

    assert "it called the tool" in project.start("check", "--call-models").finish(0).out
