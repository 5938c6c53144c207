"""The command that sets a run going again, which depends on how the run was started."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from common.domain.state.state import State

if TYPE_CHECKING:
    from nightcrew.project.launch import Launch

# A window's run is named after its mission and its key: a time, `once`, a commit or an event.
_WINDOW = re.compile(r"(.+?)-(\d{8}T\d{6}Z|once|(?:event-)?[0-9a-f]{12})")
_USUAL_FILE, _USUAL_WORKERS = "nightcrew.toml", 4


class WindowName(NamedTuple):
    mission: str
    key: str


def window_of(state: State) -> WindowName | None:
    """For a run that a schedule started."""
    found = _WINDOW.fullmatch(state.mission.name) if state.mission.schedule else None
    return WindowName(found[1], found[2]) if found else None


def resume_command(
    state: State, launch: "Launch | None" = None, bus: str | None = None, *, afar: bool = False
) -> str:
    """The command in backticks, and where to type it. From `afar`, the folder is always named.

    `bus` is the address of a shared one.
    """
    nats = ["--nats", bus] if bus else []
    if launch:
        return _as_launched(launch, _pilot(state), afar)
    if window := window_of(state):
        return _quoted(["windows", window.mission, "--resume", window.key, *nats])
    command = _quoted([*(["submit", "--wait", *nats] if bus else ["run"]), *_pilot(state)])
    return f"{command} with its mission file{_within(state.run_spec.source.checkout, afar)}"


def campaign_command(
    launch: "Launch | None", window: WindowName | None, bus: str | None, pilot: int | None
) -> str:
    """The same for a campaign, from afar. `pilot` is the size of one that was cut short."""
    nats, kept = ["--nats", bus] if bus else [], ["--pilot", str(pilot)] * bool(pilot)
    if launch:
        return _as_launched(launch, kept, True)
    if window:
        return _quoted(["windows", window.mission, "--resume", window.key, *nats])
    command = _quoted([*(["submit", "--wait", *nats] if bus else ["run"]), *kept])
    return f"{command} with its mission file"


def _as_launched(launch: "Launch", more: list[str], afar: bool) -> str:
    file, folder = Path(launch.file), launch.cwd
    file = file.relative_to(folder) if file.is_relative_to(folder) else file
    words = ["run", *[str(file)] * (str(file) != _USUAL_FILE)]
    words += ["--workers", str(launch.workers)] * (launch.workers != _USUAL_WORKERS)
    return _quoted(words + more) + _within(folder, afar)


def pilot_to_keep(state: State) -> int | None:
    """A pilot that was cut short goes on as a pilot. After one that is done comes the rest."""
    return None if state.stopped and state.stopped.kind == "pilot" else state.pilot_size


def _pilot(state: State) -> list[str]:
    return ["--pilot", str(size)] if (size := pilot_to_keep(state)) else []


def _quoted(words: list[str]) -> str:
    return f"`{shlex.join(['nightcrew', *words])}`"


def _within(folder: str | None, afar: bool) -> str:
    return f" in `{folder}`" if folder and (afar or folder != os.getcwd()) else ""
