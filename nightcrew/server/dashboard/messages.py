"""What `run --dashboard` and its dashboard tell each other, as a line of JSON each."""

from common.base.record import Record


class Inquiry(Record, frozen=True):
    number: int
    # The run's, as in a URL.
    key: str
    # The command is waiting for Continue to be pressed.
    waiting: bool = False
    # Why the run never began.
    refusal: str | None = None


class DashboardReply(Record, frozen=True):
    # That of the inquiry.
    number: int = 0
    # A browser has the dashboard open.
    watched: bool = False
    # The dashboard has continued a run, which is going as its child.
    busy: bool = False
    # Continue was pressed.
    continued: bool = False
