"""How a model call fails, in the terms that decide what to do next."""

from typing import Literal

FailureKind = Literal["rate_limit", "outage", "auth", "bad_request", "context"]


class ModelFailure(Exception):
    """A call that gave no reply. The message names the cause and the fix, and never the key.

    `rate_limit` and `outage` pass with time. `auth` is whatever no retry and no other task can
    get past: a bad key, no permission, no credit, an unknown model. `context` is a prompt that
    is too long, and `bad_request` any other fault of this one request.
    """

    def __init__(
        self,
        kind: FailureKind,
        message: str,
        *,
        retry_after: float | None = None,
        maybe_billed: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind: FailureKind = kind
        self.retry_after = retry_after
        # The provider may have done the work, so the call counts at its reservation.
        self.maybe_billed = maybe_billed
