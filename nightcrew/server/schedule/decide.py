"""What a server appends to the schedule log next: on overlap, downtime and duplicates too."""

from itertools import takewhile

from common.domain.mission.mission import Mission, seconds
from common.domain.mission.schedule import ScheduleSpec
from nightcrew.runs.schedules import allowance, times
from nightcrew.runs.schedules.schedule_state import (
    WELL,
    Armed,
    Claimed,
    Line,
    MissionWindows,
    Money,
    Outcome,
    Retired,
    ScheduleState,
    Settled,
    TriggerEvent,
    Window,
    WindowOpened,
)

ONCE = "once"
# The settled windows that a mission keeps: those that went well, and those that can be resumed.
KEPT_WELL, KEPT_RESUMABLE, KEPT_BODY_BYTES = 200, 500, 16 << 20


def decide(
    schedules: ScheduleState,
    mission: Mission,
    now: float,
    me: str,
    dead: str | None,
    read_at: float = 0.0,
) -> Line | None:
    """Ask again until there is nothing to write.

    `dead` is a server that is known to be gone, and `read_at` when this one read the mission.
    """
    spec, page = mission.schedule, schedules.pages[mission.name]
    assert spec
    line = _by_the_clock(page, mission.name, spec, now, read_at) or _too_late(page, spec, now)
    return line or _claim(schedules, mission, spec, now, me, dead) or _surplus(page)


def _claim(
    schedules: ScheduleState,
    mission: Mission,
    spec: ScheduleSpec,
    now: float,
    me: str,
    dead: str | None,
) -> Line | None:
    page = schedules.pages[mission.name]
    if running := page.running:
        return Claimed(mission.name, running.key, now, me) if running.holder == dead else None
    if (window := next(iter(page.open.values()), None)) is None:
        return None
    pool = spec.pool or mission.name
    charges = schedules.charges(pool, but=schedules.drawn_for(window))
    match allowance.reserve(charges, mission, spec, window.spent, now):
        case Money() as reserved:
            return Claimed(mission.name, window.key, now, me, pool, reserved)
        case allowance.Exhausted(reason):
            return Settled(mission.name, window.key, now, "over_budget", reason)
        case None:
            return None


def on_commit(page: MissionWindows, name: str, branch: str, commit: str, now: float) -> Line | None:
    """The branch is at `commit`. Moves during a run come to one window, once that has ended."""
    trigger, key = f"branch {branch}", commit[:12]
    if trigger not in page.armed:
        return Armed(name, trigger, now, commit)
    if page.open or page.knows(key) or commit == page.armed[trigger].commit:
        return None
    return WindowOpened(name, key, now, event=TriggerEvent(commit, commit))


def due(page: MissionWindows, spec: ScheduleSpec, now: float) -> float | None:
    """The end of the oldest window of the clock's that has not started, which may lie ahead."""
    ends = [window.end for window in _waiting_by_the_clock(page)]
    armed = page.armed.get(_trigger(spec))
    ends.append(next(times.ends_after(spec, max(armed.at, page.last_end) if armed else now), None))
    if (at := _appointment(page, spec)) is not None:
        ends.append(at)
    return min((end for end in ends if end is not None), default=None)


def _surplus(page: MissionWindows) -> Retired | None:
    """There are two quotas, so that no number of quiet windows pushes out one that needs a look."""
    settled = [(w.settled, _weight(w)) for w in page.windows.values() if w.settled]
    well = [line for line, _ in settled if line.outcome in WELL]
    rest = [line for line, _ in settled if line.outcome not in WELL]
    if len(well) > KEPT_WELL:
        lines = well
    elif len(rest) > KEPT_RESUMABLE:
        lines = rest
    elif sum(weight for _, weight in settled) > KEPT_BODY_BYTES:
        lines = [line for line, weight in settled if weight]
    else:
        return None
    return Retired((oldest := min(lines, key=lambda line: line.at)).mission, oldest.key)


def _weight(window: Window) -> int:
    return len(window.event.body) if window.event else 0


def _appointment(page: MissionWindows, spec: ScheduleSpec) -> float | None:
    """The time that `once` names, unless it has had its window."""
    at = times.appointed(spec)
    return None if at is None or at <= page.retired_end or page.knows(times.stamp(at)) else at


def _trigger(spec: ScheduleSpec) -> str:
    return f"cron {spec.cron} {spec.timezone}"


def _by_the_clock(
    page: MissionWindows, name: str, spec: ScheduleSpec, now: float, read_at: float
) -> Line | None:
    if spec.once is True and not page.knows(ONCE):
        return WindowOpened(name, ONCE, now)
    if (at := _appointment(page, spec)) is not None and at <= now:
        return WindowOpened(name, times.stamp(at), now, at)
    if not spec.cron:
        return None
    armed = page.armed.get(_trigger(spec))
    # An edit may have been undone. Servers with different files each do this once, and not in turn.
    others = (other.at for other in page.armed.values() if other.commit is None)
    if armed is None or any(armed.at < at < read_at for at in others):
        return Armed(name, _trigger(spec), now)
    since = max(armed.at, page.last_end)
    match list(takewhile(lambda end: end <= now, times.ends_after(spec, since))):
        case []:
            return None
        case [end]:
            return WindowOpened(name, times.stamp(end), now, end)
        case ends:
            first, last = times.stamp(ends[0]), times.stamp(ends[-2])
            which = f"these {len(ends) - 1} windows, from {first} on" if first != last else "it"
            return Settled(name, last, now, "missed", f"Nothing served {which}.", end=ends[-2])


def _too_late(page: MissionWindows, spec: ScheduleSpec, now: float) -> Line | None:
    for window in _waiting_by_the_clock(page):
        assert window.end is not None
        outcome: Outcome
        if window.end < page.last_end:
            outcome, why = "skipped", "It was still waiting for an earlier run at the next window."
        elif spec.catch_up and now - window.end > seconds(spec.catch_up):
            outcome = "skipped" if page.running else "missed"
            why = f"It could not start within schedule.catch_up ({spec.catch_up})."
        else:
            continue
        return Settled(window.mission, window.key, now, outcome, why)
    return None


def _waiting_by_the_clock(page: MissionWindows) -> list[Window]:
    """One that a person has asked for is never too late."""
    return [w for w in page.open.values() if w.end is not None and not (w.holder or w.reopened)]
