"""Reads a provider's error as a kind of failure, with advice."""

import json
import re
from collections.abc import Mapping

from common.base.web import retry_after
from common.domain.mission.mission import ModelSpec
from common.models.failure import FailureKind, ModelFailure
from common.models.prompt import encodable
from common.models.settings import key_variable

# Providers give these causes no status of their own, so the body has to be read.
_NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance|billing_(error|hard_limit|not_active)"
    r"|spend_limit_reached|specified (workspace )?API usage limits|organization_on_hold"
    r"|budget_exceeded|budget has been exceeded",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum model length"
    r"|request[ _]too[ _]large|input token count.{0,20} exceeds",
    re.IGNORECASE,
)
_NO_MODEL = re.compile(r"model_not_found|invalid model|not a valid model", re.IGNORECASE)
_BLOCKED = re.compile(
    r"invalid_prompt|(bio|cyber)_policy|policy_?violation|content[ _]filter|was flagged",
    re.IGNORECASE,
)
_WRONG_API = re.compile(r"(use|only supported in) /?v1/responses", re.IGNORECASE)
_PROXY_TIMEOUTS = (504, 524)
_DETAIL_LENGTH = 500


def diagnose(
    spec: ModelSpec, key: str | None, status: int, headers: Mapping[str, str], body: str
) -> ModelFailure:
    """The failure behind an error status, or behind a 200 whose body reports an error."""
    detail, code = _detail(body)
    # OpenRouter gives the status of an error in mid-stream as its code.
    meant = code if status < 300 and isinstance(code, int) and 400 <= code < 600 else status
    kind, advice = _classify(spec, meant, body)
    detail = f"{code}: {detail}" if kind == "blocked" and isinstance(code, str) else detail
    detail = " ".join((detail.replace(key, "[key]") if key else detail).split())
    told = f"Model {spec.name} answered {status}: {detail[:_DETAIL_LENGTH].rstrip('.')}."
    return ModelFailure(
        kind,
        f"{told} {advice}".strip(),
        retry_after=retry_after(headers),
        maybe_billed=status < 300 or status in _PROXY_TIMEOUTS,
        overloaded=meant == 529 or (kind == "outage" and "overloaded" in body.lower()),
        said=f"{code or ''} {detail}",
    )


def _classify(spec: ModelSpec, status: int, body: str) -> tuple[FailureKind, str]:
    if (status < 300 or status in (400, 403, 451)) and _BLOCKED.search(body):
        return "blocked", ""
    if _WRONG_API.search(body):
        return "auth", 'Set api = "responses" in the model\'s table.'
    # The credit is only held for other calls, and comes back as they end.
    if "openrouter_in_flight_budget" in body:
        return "rate_limit", "Wait, add credit, or run fewer workers."
    if status == 402 or _NO_CREDIT.search(body):
        return "auth", "Add credit or raise the spending limit with the provider."
    if status in (401, 403):
        if variable := key_variable(spec):
            return "auth", f"Check that {variable} holds a key that may use this model."
        return "auth", "Name the variable that holds this server's key in api_key_env."
    if status in (404, 405) or 300 <= status < 400 or _NO_MODEL.search(body):
        return "auth", "Check the model's name" + (" and base_url." if spec.base_url else ".")
    if status == 413 or _TOO_LONG.search(body):
        return "context", "If this recurs, set the model's context to what the server allows."
    if status == 429 or (status < 300 and "rate_limit" in body):
        return "rate_limit", "Wait, or run fewer workers."
    if status >= 500 or status in (408, 409, 499) or (status < 300 and "invalid_" not in body):
        return "outage", "The trouble is on the server; try again later."
    return "bad_request", "Check the model's options and max_output."


def _detail(body: str) -> tuple[str, object]:
    """The error's message and its code."""
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        parsed = None
    # Gemini puts its error in a list.
    parsed = parsed[0] if isinstance(parsed, list) and parsed else parsed
    error = parsed.get("error", parsed) if isinstance(parsed, dict) else None
    code = error.get("code") if isinstance(error, dict) else None
    match error:
        # OpenRouter's own message says only that the provider behind it failed.
        case {"message": str(text), "metadata": {"raw": str(raw)}}:
            return encodable(f"{text}: {raw}"), code
        case {"message": str(text)} | str(text):
            return encodable(text), code
        case _:
            return body.strip() or "no reason given", code
