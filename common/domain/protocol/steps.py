"""The steps of a job's transcript."""

from common.base.record import Tagged
from common.domain.protocol.conversation import Reply, ToolResult
from common.domain.protocol.events import CallSettled


class TakenOver(Tagged, frozen=True):
    """A new holder continues here. The next append by an earlier one fails."""

    epoch: int


class Ran(Tagged, frozen=True):
    """A command that nightcrew ran for the job, with all the output that was kept."""

    purpose: str
    command: str
    code: int
    output: str
    seconds: float


class ContextOpened(Tagged, frozen=True, tag="Opened"):
    """A context begins: the first one, or with `handoff`, one that replaces a full one."""

    prompt: str
    handoff: str | None = None
    # Tells apart the conversations of a job that has several.
    topic: str = ""


class Said(Tagged, frozen=True):
    text: str
    asks_for_handoff: bool = False


class Replied(Tagged, frozen=True):
    reply: Reply
    model: str
    # Kept here so that a later holder can report it, if this one died before it could.
    settled: CallSettled
    # The mission's name for the model. A model and its fallback may differ only in their server.
    label: str = ""


class Observed(Tagged, frozen=True):
    result: ToolResult
    # The worktree after the call.
    commit: str
    # The whole output, if the model was shown only its head and tail.
    whole: str | None = None


Step = TakenOver | Ran | ContextOpened | Said | Replied | Observed
