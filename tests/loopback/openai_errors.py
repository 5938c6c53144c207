"""Errors that OpenAI's two wires share."""

from collections.abc import Mapping

from tests.loopback.rules import require
from tests.loopback.script import Json, Refusal


def authorise(headers: Mapping[str, str], key: str) -> None:
    given = headers.get("authorization", "").removeprefix("Bearer ")
    # OpenAI masks the key that it quotes. API proxies do not always, and clients must cope.
    require(given == key, f"Incorrect API key provided: {given}.", 401, "invalid_api_key")


def unknown_model(name: str) -> Refusal:
    message = f"The model `{name}` does not exist or you do not have access to it."
    return Refusal(message, 404, "model_not_found")


def error_body(status: int, message: str, code: str | None) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    if status == 429:
        kind, code = code or "requests", code or "rate_limit_exceeded"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
