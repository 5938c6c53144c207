"""The server: it checks each request, asks the test's script for an answer, and keeps the bill."""

import asyncio
import base64
import itertools
import json
import socket
import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, Self

from aiohttp import web

from tests.loopback import chat, messages, responses
from tests.loopback.cache import look_up
from tests.loopback.exchange import Asked, CapField, Served, Streaming, Vendor, digest, generate
from tests.loopback.rules import require
from tests.loopback.script import Answer, Fault, Json, Refusal, Script, Seen, Tokens, Wire
from tests.loopback.streams import frame

_WIRES = {"anthropic": messages, "chat": chat, "responses": responses}
_FROM_MODEL = ("reasoning", "assistant", "call")
_BACKLOG = 4096
_KEEP_ALIVE_SECONDS = 0.01


class Provider:
    """Runs on a thread of its own. An exception in a script is raised again on leaving."""

    key = "loopback-dummy-key"

    def __init__(self) -> None:
        self.requests: list[Seen] = []
        self.refusals: list[Refusal] = []
        self._models: dict[str, Served] = {}
        self._caches: dict[tuple[Wire, str], set[bytes]] = defaultdict(set)
        # The reasoning behind each call, which must come back with it, and the prompt before it.
        self._reasoned: dict[tuple[Wire, str, str], tuple[str, str]] = {}
        self._serials = itertools.count(1)
        self._arrival = threading.Condition()
        self._script_errors: list[BaseException] = []

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", 0), backlog=_BACKLOG)
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        if self._script_errors:
            raise self._script_errors[0]

    def add(
        self,
        name: str,
        script: Script,
        *,
        window: int = 200_000,
        price: tuple[float, float] = (1.0, 5.0),
        reasoning: bool = False,
        cache_minimum: int = 1024,
        cap_field: CapField | None = None,
        streaming: Streaming = "streams",
        most_output: int | None = None,
        vision: bool = True,
        vendor: Vendor | None = None,
    ) -> None:
        """Serve a model on every wire, or replace it.

        `cap_field` is for Chat Completions: "max_tokens" ignores the other name, as Ollama does,
        and "max_completion_tokens" refuses the other, as OpenAI's reasoning models do.
        `vendor` adds that provider's own rules for Chat Completions. Asked to stream, a server
        "streams", "ignores" that, "refuses", or streams a reply whose tokens are "uncounted".
        """
        self._models[name] = Served(
            name,
            script,
            window,
            price,
            reasoning,
            cache_minimum,
            cap_field,
            streaming,
            most_output,
            vision,
            vendor,
        )

    def base_url(self, wire: Wire) -> str:
        return f"http://127.0.0.1:{self.port}" + ("" if wire == "anthropic" else "/v1")

    def table(self, name: str, wire: Wire, key_env: str = "TEST_KEY", **extra: object) -> Json:
        """The keys of a `[models.X]` table. An extra set to None removes that key."""
        model = self._models[name]
        read, write = model.cache_prices
        price = {"input": model.price[0], "output": model.price[1], "cache_read": read}
        writes = wire == "anthropic" or model.vendor == "openrouter"
        table = {
            "provider": "anthropic" if wire == "anthropic" else "openai",
            "name": name,
            "base_url": self.base_url(wire),
            "api_key_env": key_env,
            "api": "responses" if wire == "responses" else None,
            "price": price | ({"cache_write": write} if writes else {}),
            "context": model.window,
        } | extra
        return {key: value for key, value in table.items() if value is not None}

    def toml(
        self, label: str, name: str, wire: Wire, key_env: str = "TEST_KEY", **extra: object
    ) -> str:
        table = self.table(name, wire, key_env, **extra)
        return f"[models.{label}]\n" + "".join(f"{k} = {_toml(v)}\n" for k, v in table.items())

    @property
    def usd(self) -> float:
        return sum(seen.usd for seen in self.requests)

    @property
    def tokens(self) -> int:
        return self.usage.total

    @property
    def usage(self) -> Tokens:
        counts = [vars(seen.usage).values() for seen in self.requests]
        return Tokens(*map(sum, zip(*counts, strict=True)))

    def wait_for(self, condition: Callable[[list[Seen]], object], timeout: float = 60) -> None:
        """Block until the accepted requests meet a condition."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: condition(self.requests), timeout):
                raise TimeoutError(f"{len(self.requests)} accepted; refused: {self.refusals}")

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        app = web.Application(client_max_size=32 * 2**20)
        for wire, dialect in _WIRES.items():
            app.router.add_post(dialect.PATH, partial(self._handle, wire))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        await self._closing.wait()
        await runner.cleanup()

    async def _handle(self, wire: Wire, request: web.Request) -> web.StreamResponse:
        dialect = _WIRES[wire]
        headers = {name.lower(): value for name, value in request.headers.items()}
        try:
            model, body, asked = self._admit(wire, headers, await request.read())
        except Refusal as refusal:
            self.refusals.append(refusal)
            return _error(wire, Fault(refusal.status, message=refusal.message, code=refusal.code))
        cap = min(asked.cap or model.window, model.window - asked.tokens)
        cache = self._caches[wire, model.name]
        lookup = look_up(wire, model, cache, asked.parts)
        seen = _seen(wire, model, asked, cap, body, headers)
        with self._arrival:
            self.requests.append(seen)
            self._arrival.notify_all()

        def bill(output: int) -> None:
            fresh = asked.tokens - lookup.read - lookup.written
            seen.usage = Tokens(fresh, output, lookup.read, lookup.written)
            seen.usd = model.usd(seen.usage)
            cache.update(lookup.entries)

        answer = await self._ask(model.script, seen)
        if isinstance(answer, Fault):
            if answer.hang or answer.cut:
                bill(cap)
                if answer.hang:
                    await self._closing.wait()
                if request.transport:
                    request.transport.abort()
            return _error(wire, answer)
        serial = next(self._serials)
        reasoning = f"Thought {serial}." if model.reasoning else ""
        prefix = digest(asked.parts) if reasoning and wire == "anthropic" else ""
        output = generate(answer, serial, reasoning, cap, prefix)
        bill(cap if answer.interruption else output.tokens)
        for made, scripted in zip(output.calls, answer.calls, strict=False):
            if output.reasoning and scripted.id is None:
                self._reasoned[wire, model.name, str(made.id)] = output.reasoning, prefix
        streamed = bool(body.get("stream")) and model.streaming != "ignores"
        reply = dialect.render(model, output, seen.usage, streamed=streamed)
        if not answer.reports_usage or (streamed and model.streaming == "uncounted"):
            del reply["usage"]
        if not streamed:
            await asyncio.sleep(answer.seconds)
            return web.json_response(reply)
        stream = web.StreamResponse(headers={"content-type": "text/event-stream; charset=utf-8"})
        # The client may leave at any time.
        with suppress(ConnectionError):
            await stream.prepare(request)
            frames = [frame(event) for event in dialect.events(reply, body)]
            if answer.interruption:
                await _send(stream, frames[: len(frames) // 2], answer.seconds)
                await self._interrupt(request, stream, seen, answer.interruption)
            else:
                await _send(stream, frames, answer.seconds)
        return stream

    async def _interrupt(
        self, request: web.Request, stream: web.StreamResponse, seen: Seen, fault: Fault
    ) -> None:
        with self._arrival:
            seen.half_sent = True
            self._arrival.notify_all()
        while fault.hang and fault.body and not self._closing.is_set():
            await stream.write(frame(fault.body))
            await asyncio.sleep(_KEEP_ALIVE_SECONDS)
        if fault.hang:
            await self._closing.wait()
        if (fault.hang or fault.cut) and request.transport:
            request.transport.abort()
        elif fault.status != 200:
            event = _WIRES[seen.wire].error_event(fault.status, fault.message, fault.code)
            await stream.write(frame(fault.body or event))

    def _admit(self, wire: Wire, headers: dict[str, str], raw: bytes) -> tuple[Served, Json, Asked]:
        dialect = _WIRES[wire]
        dialect.authorise(headers, self.key)
        require(headers.get("content-type", "").startswith("application/json"), "Send JSON.")
        try:
            body = json.loads(raw)
            # Fails on a lone surrogate, as the real parsers do.
            json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
            if body["model"] not in self._models:
                raise dialect.unknown_model(body["model"])
            model = self._models[body["model"]]
            if model.streaming == "refuses":
                require(not body.get("stream"), "This server does not stream.")
            asked = dialect.parse(body, model)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Refusal(f"The request body is not valid: {error!r:.200}") from error
        reasoning = None
        heard = 0
        for index, part in enumerate(asked.parts):
            if part.kind == "call" and (due := self._reasoned.get((wire, model.name, part.label))):
                moved = due[1] and due[1] != digest(asked.parts[:heard])
                missing = f"{part.label} came without its unmodified reasoning."
                require(moved or reasoning == due[0], missing)
            elif part.kind == "reasoning":
                reasoning = part.text
            elif part.kind not in _FROM_MODEL:
                reasoning, heard = None, index + 1
        return model, body, asked

    async def _ask(self, script: Script, seen: Seen) -> Answer | Fault:
        # A thread each, as a pool would deadlock scripts that wait for one another.
        result: Future[Answer | Fault] = Future()
        result.set_running_or_notify_cancel()

        def run() -> None:
            try:
                answer = script(seen)
                assert isinstance(answer, Answer | Fault), f"The script returned {answer!r}"
            except BaseException as error:
                self._script_errors.append(error)
                answer = Fault(400, message=f"The test's script raised {error!r}")
            result.set_result(answer)

        threading.Thread(target=run, daemon=True).start()
        return await asyncio.wrap_future(result)


async def _send(stream: web.StreamResponse, frames: list[bytes], seconds: float) -> None:
    if not seconds:
        await stream.write(b"".join(frames))
        return
    clock = asyncio.get_running_loop().time
    began = clock()
    for number, one in enumerate(frames):
        await asyncio.sleep(began + seconds * number / max(len(frames) - 1, 1) - clock())
        await stream.write(one)


def _seen(
    wire: Wire, model: Served, asked: Asked, cap: int, body: Json, headers: dict[str, str]
) -> Seen:
    def texts(kind: str) -> list[str]:
        return [part.text for part in asked.parts if part.kind == kind]

    talk = [part for part in asked.parts if part.kind not in ("tool", "system", "image")]
    turns = [
        (from_model, "\n".join(part.text for part in parts))
        for from_model, parts in itertools.groupby(talk, lambda part: part.kind in _FROM_MODEL)
    ]
    heard = [text for from_model, text in turns if not from_model] or [""]
    return Seen(
        model=model.name,
        wire=wire,
        system="\n".join(texts("system")),
        prompt=heard[0],
        text="\n".join(texts("system") + [text for _, text in turns]),
        last=heard[-1],
        step=sum(from_model for from_model, _ in turns),
        tools=[part.label for part in asked.parts if part.kind == "tool"],
        results=texts("result"),
        max_output=cap,
        body=body,
        headers=headers,
        images=[base64.b64decode(text) for text in texts("image")],
    )


def _error(wire: Wire, fault: Fault) -> web.Response:
    headers = dict(fault.headers)
    if fault.retry_after is not None:
        headers["retry-after"] = str(fault.retry_after)
    body = json.dumps(_WIRES[wire].error_body(fault.status, fault.message, fault.code))
    text = body if fault.body is None else fault.body
    return web.json_response(text=text, status=fault.status, headers=headers)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
