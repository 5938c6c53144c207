"""A gateway in the test's own process, for a job with no bus."""

import socket
from contextlib import AsyncExitStack

import httpx2
import pytest

from common.base import background
from tests.common.models.conftest import attach, scrubbed_environment, serve, wire
from tests.common.models.test_caller import Job
from worker.gateway.forwarder import Forwarder
from worker.gateway.server import Gateway

__all__ = ["attach", "scrubbed_environment", "serve", "wire"]

PATHS = {"anthropic": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}


class Opened:
    def __init__(self, model, wire, job):
        self.wire, self.job, self.ledger = wire, job, job.budget.ledger
        self.forwarder = Forwarder(job, model, "label")
        self.gateway = Gateway(self.forwarder)
        self.listener = socket.create_server(("127.0.0.1", 0))
        host, port = self.listener.getsockname()
        self.variables = self.gateway.variables(host, port)
        token = next(value for name, value in self.variables.items() if name.endswith("_KEY"))
        self.client = httpx2.AsyncClient(
            base_url=f"http://{host}:{port}",
            headers={"authorization": f"Bearer {token}"},
            verify=False,
            trust_env=False,
            timeout=60,
        )
        self.path = PATHS[wire]

    def body(self, **fields):
        said = "input" if self.wire == "responses" else "messages"
        return {"model": "small", said: [{"role": "user", "content": "Hello"}]} | fields

    async def post(self, headers=None, **fields):
        return await self.client.post(self.path, json=self.body(**fields), headers=headers)


@pytest.fixture
async def open_gateway(serve):
    async with AsyncExitStack() as stack:

        async def open_gateway(wire, script, ceilings=None, **served):
            job = Job(**ceilings or {})
            job.grace = 0
            opened = Opened(await serve(wire, script, **served), wire, job)
            opened.serving = background.start(opened.gateway.serve(opened.listener), "the gateway")
            stack.push_async_callback(background.stop, opened.serving)
            stack.push_async_callback(opened.client.aclose)
            return opened

        yield open_gateway
