"""One HTTP request through the provider's SDK. Slow to import, so it is loaded on first use."""

import asyncio
from typing import TYPE_CHECKING, Any

import httpx2

from common.base.web import LOOPBACK
from common.domain.mission.mission import ModelSpec, seconds
from common.models.failure import ModelFailure
from common.models.settings import host

if TYPE_CHECKING:
    from anthropic import APIStatusError as AnthropicStatusError
    from anthropic import AsyncAnthropic
    from openai import APIStatusError as OpenAIStatusError
    from openai import AsyncOpenAI

# The SDKs insist on a key, and look for one in the environment if they are given none.
_PLACEHOLDER_KEY = "no-key"
_CONNECT_SECONDS = 15.0
# A client looks at every one of its connections twice for each call.
_CALLS_PER_CLIENT = 8
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
_PROTOCOL_HEADERS = (
    "host accept accept-encoding connection content-type content-length user-agent "
    "anthropic-version"
)


class Transport:
    def __init__(self, spec: ModelSpec, key: str | None) -> None:
        self._spec = spec
        self._key = key or _PLACEHOLDER_KEY
        self._seconds = seconds(spec.timeout)
        self._trust = httpx2.create_ssl_context(trust_env=host(spec) not in LOOPBACK)
        self._status_error: type[AnthropicStatusError | OpenAIStatusError]
        self._client = self._new_client()
        # The calls that each client has out.
        self._load = {self._client: 0}

    async def post(self, path: str, body: bytes) -> httpx2.Response:
        """The server's answer, whatever its status. Raises `ModelFailure` if there was none."""
        client = next((c for c, load in self._load.items() if load < _CALLS_PER_CLIENT), None)
        client = client or self._new_client()
        self._load[client] = self._load.get(client, 0) + 1
        try:
            # The SDK's timeout is for each read, so a trickling server would never trip it.
            async with asyncio.timeout(self._seconds):
                # `create` would walk the whole conversation in Python, on the shared event loop.
                return await client.post(path, content=body, cast_to=httpx2.Response)
        except self._status_error as error:
            return error.response
        except Exception as error:
            # The chain is dropped because it holds the request, and so the key.
            raise self._unanswered(error) from None
        finally:
            self._load[client] -= 1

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

            self._status_error = anthropic.APIStatusError
            pool = anthropic.DefaultAsyncHttpxClient(**http)
            return anthropic.AsyncAnthropic(http_client=pool, **settings)
        import openai

        self._status_error = openai.APIStatusError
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
        if isinstance(error, TimeoutError) or isinstance(cause, httpx2.TimeoutException):
            message = (
                f"gave no reply in {self._spec.timeout}. If it is just slow, raise its timeout."
            )
        else:
            message = f"broke off the call: {reason}. Try again, or check the server's log."
        return ModelFailure("outage", f"{model} {message}", maybe_billed=True)
