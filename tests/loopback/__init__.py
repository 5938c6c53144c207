"""A strict model provider on 127.0.0.1 that the real SDKs talk to, on all three wires."""

from tests.loopback.provider import Provider
from tests.loopback.script import (
    WIRES,
    Answer,
    Fault,
    Refusal,
    Script,
    Seen,
    Tokens,
    Wire,
    call,
    calls,
    raw_call,
    refuse,
    say,
    steps,
)

__all__ = [
    "WIRES",
    "Answer",
    "Fault",
    "Provider",
    "Refusal",
    "Script",
    "Seen",
    "Tokens",
    "Wire",
    "call",
    "calls",
    "raw_call",
    "refuse",
    "say",
    "steps",
]
