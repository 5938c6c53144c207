"""Keys go only where they are meant to, and options cannot undo a reservation."""

import subprocess
import sys
from pathlib import Path

import pytest

import common
from common.base.errors import NightcrewError
from common.domain.mission.mission import ModelSpec
from common.models import check_options, connect, key_variable
from common.models.failure import ModelFailure
from tests.common.models.talk import ask
from tests.loopback import say, steps

HELLO = steps(say("Hello."))


def test_importing_loads_no_sdk():
    code = "import sys, common.models; print(*sys.modules)"
    root = Path(common.__file__).parent.parent
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).split()
    assert not {"anthropic", "openai", "genai_prices", "httpx2"} & set(loaded)


def test_only_hosted_models_have_a_default_key():
    assert key_variable(ModelSpec(provider="anthropic", name="m")) == "ANTHROPIC_API_KEY"
    assert key_variable(ModelSpec(provider="openai", name="m")) == "OPENAI_API_KEY"
    assert key_variable(ModelSpec(provider="openai", name="m", api_key_env="K")) == "K"
    assert key_variable(ModelSpec(provider="openai", name="m", base_url="http://127.0.0.1")) is None


@pytest.mark.parametrize("value", ["", "two\nlines"])
async def test_a_missing_or_mangled_key_names_its_variable(provider, monkeypatch, value):
    monkeypatch.setenv("MY_KEY", value)
    url = provider.base_url("chat")
    with pytest.raises(NightcrewError, match="MY_KEY"):
        await connect(ModelSpec(provider="openai", name="m", base_url=url, api_key_env="MY_KEY"))


async def test_a_base_url_gets_nothing_from_the_environment(serve, provider, wire, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"ANTHROPIC_{name}", "ambient")
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    for name in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "Authorization: Bearer ambient\nX-Proxy-Key: ambient")
    provider.key = "no-key"

    await (await serve(wire, HELLO, table={"api_key_env": None})).call(ask())
    assert "ambient" not in str(provider.requests[0].headers)


async def test_a_server_that_wants_a_key_points_to_api_key_env(serve):
    model = await serve("chat", HELLO, table={"api_key_env": None})
    with pytest.raises(ModelFailure, match="api_key_env"):
        await model.call(ask())


async def test_short_forms_use_the_sdks_variables_and_the_hosted_dialect(hosted, provider):
    provider.add("gpt-5", HELLO, cap_field="max_completion_tokens")
    provider.add("gpt-5.6-sol", HELLO)
    provider.add("claude", HELLO)
    for table in (
        {"provider": "anthropic", "name": "claude"},
        {"provider": "openai", "name": "gpt-5", "api": "chat"},
        {"provider": "openai", "name": "gpt-5"},
        {"provider": "openai", "name": "gpt-5.6-sol"},
    ):
        await (await hosted(**table)).call(ask())

    assert [seen.wire for seen in provider.requests] == ["anthropic", "chat", *["responses"] * 2]
    _, chat, older, newer = (seen.body for seen in provider.requests)
    assert chat["prompt_cache_key"] == older["prompt_cache_key"]
    assert older["store"] is False
    assert "prompt_cache_breakpoint" not in str(older)
    assert "prompt_cache_breakpoint" in str(newer)


async def test_options_reach_the_body(serve, provider, wire):
    await (await serve(wire, HELLO, table={"options": {"metadata": {"user_id": "u"}}})).call(ask())
    assert provider.requests[0].body["metadata"] == {"user_id": "u"}
    assert "prompt_cache_key" not in provider.requests[0].body


@pytest.mark.parametrize(
    "name", ["max_tokens", "n_predict", "model", "messages", "input", "tools", "n", "stream"]
)
def test_options_cannot_replace_what_is_reserved_for(name):
    with pytest.raises(NightcrewError, match=f"may not set {name}"):
        check_options(ModelSpec(provider="openai", name="m", options={name: 2}))


@pytest.mark.parametrize("url", ["localhost:8080/v1", "http://", "http://127.0.0.1:port"])
def test_a_base_url_must_be_an_http_address(url):
    with pytest.raises(NightcrewError, match="base_url"):
        check_options(ModelSpec(provider="openai", name="m", base_url=url))
