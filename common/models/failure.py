"""How a model call fails, in the terms that decide what to do next."""

from typing import Literal

from common.domain.protocol.conversation import Usage

FailureKind = Literal["rate_limit", "outage", "auth", "bad_request", "context", "blocked"]


class ModelFailure(Exception):
    """A call that gave no reply. The message names the cause and the fix, and never the key.

    `rate_limit` and `outage` pass with time. `auth` is whatever no retry and no other task can
    get past: a bad key, no permission, no credit, an unknown model. `context` is a prompt that
    is too long, `blocked` one that the provider's policy or the model declines, and `bad_request`
    any other fault of this one request.
    """

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        *,
        retry_after: float | None = None,
        maybe_billed: bool = False,
        overloaded: bool = False,
        said: str = "",
    ) -> None:
        super().__init__(message)
        self.kind: FailureKind = kind
        self.retry_after = retry_after
        # The provider may have done the work, so the call counts at its reservation.
        self.maybe_billed = maybe_billed
        # The most that it can have billed, where that is known to be less than the reservation.
        self.usage: Usage | None = None
        # The provider is there and knows the model, but is busy.
        self.overloaded = overloaded
        # The server's own words.
        self.said = said
