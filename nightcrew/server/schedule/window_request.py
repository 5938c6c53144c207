"""What a server and the child process that does one window tell each other."""

from common.base.record import Record
from nightcrew.runs.schedules.schedule_state import Money, Outcome, TriggerEvent


class WindowRequest(Record, frozen=True):
    file: bytes
    # The server's own, against which its settings may name paths.
    folder: bytes
    mission: str
    run: str
    ceiling: Money
    event: TriggerEvent | None
    # A person has asked that a stopped run go on.
    revive: bool
    nats: str | None
    # If set, the mission must still have this fingerprint.
    fingerprint: str = ""


class WindowResult(Record, frozen=True):
    outcome: Outcome
    detail: str = ""
    spent: Money | None = None
    # False if a notification of the run's reached nobody.
    heard: bool = True
    # Of the mission that the run was given.
    fingerprint: str = ""
