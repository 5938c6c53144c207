"""A mission that uses models always has a ceiling that can be enforced."""

import tomllib

import msgspec
import pytest

from common.base.errors import NightcrewError
from common.domain.mission.mission import DEFAULT_TOKENS, DEFAULT_USD, Budget, Mission
from nightcrew.project.inputs.ceilings import with_ceiling

FREE = {"provider": "openai", "name": "small", "base_url": "http://127.0.0.1:1/v1"}
MODELS = {"free": FREE, "priced": {**FREE, "price": {"input": 1, "output": 2}}}


def mission(*labels, models=MODELS, **budget):
    fields = {
        "name": "m",
        "goal": "g",
        "planner": {"find": "ls"},
        "worker": [{"command": "true"}, *({"model": label} for label in labels)],
        "judge": {"gate": "true"},
        "models": models,
        "budget": budget,
    }
    return msgspec.convert(fields, Mission)


@pytest.mark.parametrize(
    "given", [mission(), mission(usd=1), mission("priced", usd=0), mission("free", tokens=0)]
)
def test_a_mission_with_no_model_or_its_own_ceiling_is_left_alone(given):
    assert with_ceiling(given) == (given, None)


def test_priced_models_get_a_stated_ceiling_in_dollars():
    limited, sentence = with_ceiling(mission("priced", time="1h"))
    assert limited.budget == Budget(usd=DEFAULT_USD, time="1h")
    assert "$10.00" in sentence


def test_one_unpriced_model_makes_the_ceiling_tokens():
    limited, sentence = with_ceiling(mission("priced", "free"))
    assert limited.budget == Budget(tokens=DEFAULT_TOKENS)
    assert "5,000,000 tokens" in sentence


@pytest.mark.parametrize("budget", [{"usd": 5}, {"task": {"usd": 1}, "tokens": 9}])
def test_a_dollar_limit_needs_every_price(budget):
    with pytest.raises(NightcrewError, match=r"\[models\.free\]\n +price = \{ input"):
        with_ceiling(mission("free", **budget))


def test_the_table_shown_for_a_short_form_works_when_pasted():
    with pytest.raises(NightcrewError) as caught:
        with_ceiling(mission("openai:unlisted", usd=5))
    pasted = tomllib.loads(str(caught.value).partition("\n")[2])
    assert with_ceiling(mission("openai:unlisted", usd=5, **pasted))[1] is None
