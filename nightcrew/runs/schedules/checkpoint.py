"""The schedule log's fold at one of its lines, so that a server need not read from the top.

It is a cache. One that cannot be read, or is of another schedule log, is ignored.
"""

from collections import Counter

import msgspec
from msgspec import Struct

from nightcrew.runs.schedules.schedule_state import (
    Armed,
    Charge,
    Draw,
    MissionWindows,
    Outcome,
    ScheduleState,
    Settled,
    Window,
)


class _Page(Struct, forbid_unknown_fields=True):
    windows: list[Window]
    open: list[str]
    armed: dict[str, Armed]
    digests: set[str]
    last_end: float
    untold: dict[str, Settled]
    outcomes: dict[Outcome, int]
    latest: Settled | None
    last_well: float
    retired: int
    retired_end: float


class ScheduleCheckpoint(Struct, forbid_unknown_fields=True):
    """No field has a default, so one that other code wrote does not decode."""

    # The position before the last line that is folded, and that line.
    before: int
    line: bytes
    pages: dict[str, _Page]
    past: dict[str, list[Charge]]
    draws: dict[str, Draw]

    def schedules(self) -> ScheduleState:
        schedules = ScheduleState()
        for name, kept in self.pages.items():
            windows = {window.key: window for window in kept.windows}
            fields = msgspec.structs.asdict(kept)
            fields.update(windows=windows, open={key: windows[key] for key in kept.open})
            fields.update(outcomes=Counter(kept.outcomes))
            schedules.pages[name] = MissionWindows(**fields)
        schedules.past.update(self.past)
        schedules.draws = self.draws
        return schedules


def encode(schedules: ScheduleState, before: int, line: bytes) -> bytes:
    pages = {name: _flat(page) for name, page in schedules.pages.items()}
    return msgspec.json.encode(
        ScheduleCheckpoint(before, line, pages, schedules.past, schedules.draws)
    )


def decode(data: bytes) -> ScheduleCheckpoint | None:
    try:
        return msgspec.json.decode(data, type=ScheduleCheckpoint)
    except (msgspec.DecodeError, UnicodeError):
        return None


def _flat(page: MissionWindows) -> _Page:
    fields = {name: getattr(page, name) for name in _Page.__struct_fields__}
    fields.update(windows=[*page.windows.values()], open=[*page.open])
    return _Page(**fields)
