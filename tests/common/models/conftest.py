"""A loopback provider, and models connected to it from an environment with no real key."""

import os

import msgspec
import pytest

from common.domain.mission.mission import ModelSpec
from common.models import connect
from tests.loopback import WIRES, Provider


@pytest.fixture(autouse=True)
def scrubbed_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TEST_KEY", Provider.key)


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
async def attach():
    """Connect to a model given as the keys of its table."""
    models = []

    async def attach(**table):
        models.append(await connect(msgspec.convert(table, ModelSpec)))
        return models[-1]

    yield attach
    for model in models:
        await model.close()


@pytest.fixture
def serve(provider, attach):
    """Serve a script and connect to it. `table` overrides keys of the model's table."""

    async def serve(wire, script, name="small", table=None, **settings):
        provider.add(name, script, **settings)
        keys = provider.table(name, wire) | (table or {})
        return await attach(**{key: value for key, value in keys.items() if value is not None})

    return serve


@pytest.fixture
def hosted(provider, attach, monkeypatch):
    """Connect as a short form does, with the SDKs' own variables pointing at the loopback."""
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.base_url("anthropic"))
    monkeypatch.setenv("OPENAI_BASE_URL", provider.base_url("responses"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", provider.key)
    monkeypatch.setenv("OPENAI_API_KEY", provider.key)
    return attach
