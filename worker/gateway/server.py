"""The one address that an agent program can reach. It speaks the API of the program's provider."""

import asyncio
import secrets
import socket
from typing import Self

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from common.base import background
from common.base.text import one_line
from common.models.settings import WireName
from common.runtime import http_server
from common.sandbox import Service
from worker.gateway.answer import Answer
from worker.gateway.forwarder import Forwarder
from worker.gateway.refusal import Aside, Refusal

# Of all requests of one program that are not answered yet. Anthropic takes as much in one.
MOST_BYTES = 32 * 2**20
_GRACE_SECONDS = 2
_CALLS: dict[str, dict[str, WireName]] = {
    "anthropic": {"/v1/messages": "anthropic"},
    "openai": {"/v1/responses": "responses", "/v1/chat/completions": "chat"},
}
# Claude Code takes a model for each kind of call from these.
_CLAUDE_MODELS = (
    *("ANTHROPIC_MODEL", "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"),
    *(f"ANTHROPIC_DEFAULT_{family}_MODEL" for family in ("HAIKU", "SONNET", "OPUS")),
)


class Gateway(Service):
    """For one run of one command. Leaving the block waits until its last call is settled."""

    def __init__(self, forwarder: Forwarder) -> None:
        self._forwarder, self._spec = forwarder, forwarder.model.spec
        self._token = f"nightcrew-{secrets.token_hex(24)}"
        self._held_bytes = 0
        self._calls: dict[asyncio.Task[None], Answer] = {}
        self._closed = asyncio.Event()
        self._fatal: Exception | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._close()
        try:
            # A call that is cut off would be charged its worst case.
            if self._calls and kind is None:
                await asyncio.wait(self._calls)
        finally:
            await background.stop(*self._calls)
        # The program may have ended by itself before it could be killed for this.
        if self._fatal and kind is None:
            raise self._fatal

    def variables(self, host: str, port: int) -> dict[str, str]:
        url, name = f"http://{host}:{port}", self._spec.name
        own = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": self._token}
        if self._spec.provider == "anthropic":
            own = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": self._token}
            own |= dict.fromkeys(_CLAUDE_MODELS, name)
        return own | {"NIGHTCREW_MODEL": name}

    def waited(self) -> float:
        return self._forwarder.waited()

    async def serve(self, listener: socket.socket) -> None:
        async def until_fatal() -> None:
            try:
                await self._closed.wait()
            finally:
                self._close()

        serving = http_server.serve(self._handle, [listener], _GRACE_SECONDS, interface="asgi3")
        await background.race(until_fatal(), serving)
        if self._fatal:
            raise self._fatal

    def _close(self) -> None:
        self._closed.set()
        for answer in self._calls.values():
            answer.fail("This attempt has ended.", 503)
            answer.abandoned = True

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, calls = Request(scope, receive), _CALLS[self._spec.provider]
        answer = Answer(calls.get(scope["path"]) or next(iter(calls.values())))
        try:
            await self._route(request, answer)
        except Refusal as refusal:
            self._forwarder.refuse(refusal, answer)
        except ClientDisconnect:
            return

        async def hung_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        try:
            await background.race(answer.send(send), hung_up())
        finally:
            answer.abandoned = True

    async def _route(self, request: Request, answer: Answer) -> None:
        method, path, spec = request.method, request.scope["path"], self._spec
        calls, anthropic = _CALLS[spec.provider], spec.provider == "anthropic"
        listed = {"id": spec.name, "object": "model", "type": "model", "display_name": spec.name}
        own: dict[str, object] = {
            "/v1/models": {"object": "list", "data": [listed], "has_more": False},
            f"/v1/models/{spec.name}": listed,
        }
        # Anybody on this machine may have sent it, so this says nothing about the program.
        if not self._has_token(request):
            return answer.fail("That key is not this attempt's token.", 401)
        if method == "POST" and path in calls:
            raw = await self._read(request)
            return self._start(raw, ",".join(request.headers.getlist("anthropic-beta")), answer)
        if method == "POST" and anthropic and path == "/v1/messages/count_tokens":
            tokens = self._forwarder.vetter.estimate(await self._read(request))
            own[path] = {"input_tokens": tokens}
        elif method != "GET" or path not in own:
            served = " and ".join(f"POST {call}" for call in calls)
            message = f"nightcrew's gateway serves {served}, and not {method} {one_line(path, 80)}."
            if method == "POST":
                raise Aside(message, 404)
            return answer.fail(message, 404)
        answer.whole(msgspec.json.encode(own[path]))
        return answer.end()

    def _has_token(self, request: Request) -> bool:
        bearer = request.headers.get("authorization", "").rpartition(" ")[2]
        given = (request.headers.get("x-api-key", ""), bearer)
        right = any(secrets.compare_digest(key.encode(), self._token.encode()) for key in given)
        return right and not self._closed.is_set()

    async def _read(self, request: Request) -> bytes:
        if request.headers.get("content-encoding", "identity") != "identity":
            raise Refusal("nightcrew's gateway reads no compressed request. Send plain JSON.", 415)
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                self._held_bytes += len(chunk)
                if self._held_bytes > MOST_BYTES:
                    raise Refusal(
                        f"nightcrew's gateway holds at most {MOST_BYTES >> 20} MB of a program's "
                        "requests. Send smaller ones, or fewer at once.",
                        413,
                    )
        finally:
            self._held_bytes -= len(body)
        return bytes(body)

    def _start(self, raw: bytes, betas: str, answer: Answer) -> None:
        """In a task of its own, since a call that is out outlives the program's connection."""

        async def forward() -> None:
            try:
                await self._forwarder.forward(raw, betas, answer)
            except Exception as error:
                self._fatal = self._fatal or error
                self._close()
            finally:
                self._held_bytes -= len(raw)

        self._held_bytes += len(raw)
        task = asyncio.create_task(forward())
        self._calls[task] = answer
        task.add_done_callback(self._calls.pop)
        # The attempt may have ended while the request was being read.
        if self._closed.is_set():
            self._close()
