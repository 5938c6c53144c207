"""One HTTP request through the provider's SDK. Slow to import, so it is loaded on first use."""

import asyncio
import importlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import httpx2

from common.base.web import LOOPBACK
from common.domain.mission.mission import ModelSpec, seconds
from common.models.assembly import Assembly
from common.models.failure import ModelFailure
from common.models.settings import host
from common.models.wire import Json

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

# The SDKs insist on a key, and look for one in the environment if they are given none.
_PLACEHOLDER_KEY = "no-key"
_CONNECT_SECONDS = 15.0
_LAST_BYTES_SECONDS = 2.0
# For how many timeouts a server may send only keep-alives, as it does while a model thinks.
_KEPT_ALIVE = 6
# An event takes a few hundred bytes and holds a token or more. Only a server that ignores the cap
# sends more than this.
_BYTES_PER_TOKEN, _SPARE_BYTES = 2048, 2**22
# A client looks at every one of its connections twice for each call.
_CALLS_PER_CLIENT = 8
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_PROTOCOL_HEADERS = (
    "host accept accept-encoding connection content-type content-length user-agent "
    "anthropic-version anthropic-beta"
)


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    # None if it was a stream, whose events the assembly has.
    content: bytes | None


class Transport:
    def __init__(self, spec: ModelSpec, key: str | None) -> None:
        self._spec = spec
        self._key = key or _PLACEHOLDER_KEY
        self._seconds = seconds(spec.timeout)
        self._trust = httpx2.create_ssl_context(trust_env=host(spec) not in LOOPBACK)
        # The two SDKs give their errors and their streams the same names.
        self._sdk = importlib.import_module(spec.provider)
        self._client = self._new_client()
        # The calls that each client has out.
        self._load = {self._client: 0}

    async def post(
        self,
        path: str,
        body: bytes,
        assembly: Assembly,
        cap: int,
        *,
        betas: str = "",
        hear: Callable[[Json], None] | None = None,
    ) -> Answer:
        """The server's answer, whatever its status. Raises `ModelFailure` if there was none.

        `hear` gets each event of a stream at once, up to the first that reports an error.
        """
        headers = (
            {"anthropic-beta": betas or self._sdk.omit} if betas or self._spec.base_url else {}
        )
        client = next((c for c, load in self._load.items() if load < _CALLS_PER_CLIENT), None)
        client = client or self._new_client()
        self._load[client] = self._load.get(client, 0) + 1
        response = None
        try:
            # The SDK's timeout is for silence, so a server that sends only keep-alives would
            # never trip it.
            async with asyncio.timeout(self._seconds * _KEPT_ALIVE) as deadline:
                # `create` would walk the whole conversation in Python, on the shared event loop.
                response = await client.post(
                    path,
                    content=body,
                    cast_to=httpx2.Response,
                    stream=True,
                    options={"headers": headers},
                )
                if "event-stream" not in response.headers.get("content-type", ""):
                    content = await response.aread()
                    if not content.lstrip().startswith((b"data:", b"event:", b":")):
                        return Answer(response.status_code, response.headers, content)
                await self._listen(client, response, assembly, deadline, cap, hear)
        except Exception as error:
            if response is None and isinstance(error, self._sdk.APIStatusError):
                return Answer(error.status_code, error.response.headers, error.response.content)
            # The SDKs raise an error event. Whatever happens after the last event loses nothing.
            said = error.body if isinstance(error, self._sdk.APIError) else None
            if response is None or not (said or assembly.complete):
                # The chain is dropped because it holds the request, and so the key.
                raise self._unanswered(error) from None
            if not assembly.complete:
                assembly.error = said.get("error", said) if isinstance(said, dict) else said
        finally:
            self._load[client] -= 1
            if response is not None:
                with suppress(httpx2.HTTPError, OSError):
                    await response.aclose()
        return Answer(response.status_code, response.headers, None)

    async def _listen(
        self,
        client: "AsyncAnthropic | AsyncOpenAI",
        response: httpx2.Response,
        assembly: Assembly,
        deadline: asyncio.Timeout,
        cap: int,
        hear: Callable[[Json], None] | None,
    ) -> None:
        clock, moved = asyncio.get_running_loop().time, 0.0
        most_bytes = _SPARE_BYTES + cap * _BYTES_PER_TOKEN
        async for event in self._sdk.AsyncStream(cast_to=object, response=response, client=client):
            assembly.add(event)
            if hear and not assembly.error:
                hear(event)
            if response.num_bytes_downloaded > most_bytes:
                raise ValueError("its reply went on far past the output cap")
            # A timer for every event would cost as much as reading it.
            if assembly.complete or clock() - moved > self._seconds:
                moved = clock()
                # Reading to the end frees the connection for another call.
                wait = _LAST_BYTES_SECONDS if assembly.complete else self._seconds * _KEPT_ALIVE
                deadline.reschedule(moved + wait)

    async def close(self) -> None:
        for client in self._load:
            await client.close()

    def _new_client(self) -> "AsyncAnthropic | AsyncOpenAI":
        spec = self._spec
        http: dict[str, Any] = {
            # Slots bound the calls in flight. A queue here would only eat into their timeouts.
            "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=100),
            "follow_redirects": False,
            "verify": self._trust,
            # A proxy from the environment cannot reach this machine's loopback.
            "trust_env": host(spec) not in LOOPBACK,
            "event_hooks": {"request": [self._drop_ambient_headers] if spec.base_url else []},
        }
        settings: dict[str, Any] = {
            "api_key": self._key,
            "base_url": spec.base_url,
            "max_retries": 0,
            "timeout": httpx2.Timeout(self._seconds, connect=_CONNECT_SECONDS),
        }
        if spec.provider == "anthropic":
            import anthropic

            pool = anthropic.DefaultAsyncHttpxClient(**http)
            return anthropic.AsyncAnthropic(http_client=pool, **settings)
        import openai

        return openai.AsyncOpenAI(http_client=openai.DefaultAsyncHttpxClient(**http), **settings)

    async def _drop_ambient_headers(self, request: httpx2.Request) -> None:
        """The SDKs add headers from the environment, which are meant for the hosted API alone."""
        for name in set(request.headers) - set(_PROTOCOL_HEADERS.split()):
            del request.headers[name]
        request.headers["authorization"] = f"Bearer {self._key}"

    def _unanswered(self, error: Exception) -> ModelFailure:
        cause = error.__cause__ or error
        model = f"Model {self._spec.name} at {self._client.base_url.netloc.decode()}"
        reason = (str(cause) or type(cause).__name__).replace(self._key, "[key]").rstrip(".")
        if isinstance(cause, _NEVER_SENT):
            advice = "Check the address and the network, and that the server is running."
            return ModelFailure("outage", f"{model} could not be reached: {reason}. {advice}")
        slow = f"{self._spec.timeout}. If it is just slow, raise its timeout."
        if isinstance(error, TimeoutError):
            message = f"sent only keep-alives for {_KEPT_ALIVE} times {slow}"
        elif any(isinstance(one, httpx2.TimeoutException) for one in (error, cause)):
            message = f"was silent for {slow}"
        else:
            message = f"broke off the call: {reason}. Try again, or check the server's log."
        return ModelFailure("outage", f"{model} {message}", maybe_billed=True)
