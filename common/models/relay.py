"""A request that an outside program wrote, and who hears the reply to it."""

from dataclasses import dataclass
from typing import Protocol

import msgspec

from common.models.dialect import Form
from common.models.settings import WireName
from common.models.wire import Json


@dataclass(frozen=True, slots=True)
class Relayed:
    wire: WireName
    # With no output cap.
    body: Json
    betas: str
    # At least as many tokens as the request has, and a digest of what they are.
    size: int
    fingerprint: str
    least_cap: int

    def written(self, form: Form) -> bytes:
        chat = "max_completion_tokens" if form.dialect.renamed_cap else "max_tokens"
        name = {"anthropic": "max_tokens", "responses": "max_output_tokens", "chat": chat}
        return msgspec.json.encode(self.body | {name[self.wire]: form.cap})


class Listener(Protocol):
    """Gets the reply as the provider wrote it, but never an error, which may quote the key."""

    def event(self, event: Json) -> None: ...

    def whole(self, content: bytes) -> None:
        """For a reply that was not streamed."""
