"""Whether a webhook comes from someone who has the secret, and which event it is."""

import base64
import binascii
import hashlib
import hmac
from collections.abc import Mapping

from common.base.text import one_line
from nightcrew.runs.schedules.schedule_state import TriggerEvent

TOLERANCE_SECONDS = 300


def verify(headers: Mapping[str, str], body: bytes, secret: str, now: float) -> TriggerEvent | None:
    """The names in `headers` are in lower case."""
    digest = hashlib.sha256(body).hexdigest()
    key = secret.encode(errors="surrogateescape")
    if signatures := headers.get("webhook-signature"):
        name, sent = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
        signed = hmac.digest(_standard_key(key), f"{name}.{sent}.".encode() + body, "sha256")
        expected = f"v1,{base64.b64encode(signed).decode()}"
        timely = sent.isdecimal() and len(sent) < 15 and abs(now - int(sent)) <= TOLERANCE_SECONDS
        if name and timely and any(_same(one, expected.encode()) for one in signatures.split()):
            return TriggerEvent(_label(name), body=body)
    if signature := headers.get("x-hub-signature-256"):
        expected = f"sha256={hmac.digest(key, body, 'sha256').hex()}"
        if _same(signature, expected.encode()):
            return TriggerEvent(
                _label(headers.get("x-github-delivery") or digest), None, body, digest
            )
    if (token := headers.get("x-gitlab-token")) and _same(token, key):
        # Only the first stays the same when GitLab tries again.
        name = headers.get("idempotency-key") or headers.get("x-gitlab-event-uuid") or digest
        return TriggerEvent(_label(name), body=body)
    return None


def window_key(event: TriggerEvent) -> str:
    """It becomes part of a branch's name and of paths, so no sender gets to spell it."""
    return f"event-{hashlib.sha256(event.id.encode()).hexdigest()[:12]}"


def _label(name: str) -> str:
    plain = name == one_line(name, 128)
    return name if plain else hashlib.sha256(name.encode(errors="replace")).hexdigest()


def _standard_key(secret: bytes) -> bytes:
    """Standard Webhooks write a key as `whsec_` and its base64."""
    try:
        if secret.startswith(b"whsec_"):
            return base64.b64decode(secret[6:] + b"==") or secret
    except binascii.Error:
        pass
    return secret


def _same(given: str, expected: bytes) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected)
