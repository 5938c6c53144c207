"""The answer to one request of a program, in the form of the API that it speaks."""

import asyncio
from contextlib import suppress

import msgspec
from starlette.types import Send

from common.models.settings import WireName
from common.models.wire import Json

# The SDKs drop a provider's own keep-alives, and some programs give up on a silent stream.
KEEP_ALIVE_SECONDS = 10.0

_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


class Answer:
    """Writing never waits, so a program that does not read cannot hold up a paid call."""

    def __init__(self, wire: WireName) -> None:
        self.wire = wire
        self.with_usage = True
        self.streaming = False
        # Whether the program has closed the connection, and whether it lost some of the reply so.
        self.abandoned = self.missed = False
        self._status, self._ended = 200, False
        self._pending, self._news = list[bytes](), asyncio.Event()

    def event(self, event: Json) -> None:
        self.streaming = True
        if self.wire == "chat" and not (event.get("choices") or self.with_usage):
            return
        self.missed |= self.abandoned
        self._frame(event)

    def whole(self, content: bytes) -> None:
        self.missed |= self.abandoned
        self._write(content)

    def end(self) -> None:
        if self.streaming and self.wire == "chat":
            self._write(b"data: [DONE]\n\n")
        self._close()

    def fail(self, message: str, status: int, code: str | None = None) -> None:
        """In a stream that has begun, this is its last event."""
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        error = {"type": kind, "message": message, "code": code}
        if not self.streaming:
            self._status = status
            self._write(msgspec.json.encode({"type": "error", "error": error}))
        elif self.wire == "responses":
            error["code"] = code or "server_error"
            failed = {"object": "response", "status": "failed", "output": [], "error": error}
            self._frame({"type": "response.failed", "response": failed})
        else:
            self._frame({"type": "error", "error": error})
        self._close()

    async def send(self, send: Send) -> None:
        await self._news.wait()
        kind = b"text/event-stream" if self.streaming else b"application/json"
        start = {"status": self._status, "headers": [(b"content-type", kind)]}
        await send({"type": "http.response.start", **start})
        while True:
            self._news.clear()
            body, more = b"".join(self._pending), not self._ended
            self._pending.clear()
            body = body or self._keep_alive() * more
            await send({"type": "http.response.body", "body": body, "more_body": more})
            if not more:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await self._news.wait()

    def _keep_alive(self) -> bytes:
        ping = b'event: ping\ndata: {"type":"ping"}\n\n' if self.wire == "anthropic" else b":\n\n"
        return ping * self.streaming

    def _frame(self, event: Json) -> None:
        name = f"event: {event['type']}\n" if self.wire != "chat" and "type" in event else ""
        self._write(b"%sdata: %s\n\n" % (name.encode(), msgspec.json.encode(event)))

    def _write(self, data: bytes) -> None:
        if not (self.abandoned or self._ended):
            self._pending.append(data)
            self._news.set()

    def _close(self) -> None:
        self._ended = True
        self._news.set()
