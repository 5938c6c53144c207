"""The schedule log: every window of every mission, as a fold over records that all servers share.

A window is one occasion to run, from a clock or an event. It is opened, claimed by one server, and
settled. Each append names the one before, so a window is claimed once and money is promised once.

The fold holds only what is recent. An old window is retired, and the archive keeps its key.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from common.base.record import Record, Tagged

Outcome = Literal[
    # As the run's own status. The run has told people.
    "succeeded",
    "incomplete",
    "cancelled",
    "refused",
    "stopped",
    # No run has anything to say of these.
    "nothing_to_do",
    "could_not_look",
    "could_not_run",
    "skipped",
    "missed",
    "over_budget",
]
WELL: tuple[Outcome, ...] = ("succeeded", "nothing_to_do")
UNTOLD: tuple[Outcome, ...] = (
    "could_not_look",
    "could_not_run",
    "skipped",
    "missed",
    "over_budget",
)

# Longer than any month in any zone.
CHARGE_SECONDS = 32 * 86400
RECALLED = 100


class Money(Record, frozen=True):
    """None is no limit."""

    usd: float | None = None
    tokens: float | None = None

    def of(self, unit: str) -> float:
        return float(getattr(self, unit) or 0)

    def on_top_of(self, spent: "Money") -> "Money":
        """The ceiling of a run that has this reserved, and had spent that before."""
        return Money(
            None if self.usd is None else round(self.usd + spent.of("usd"), 12),
            None if self.tokens is None else self.tokens + spent.of("tokens"),
        )


class TriggerEvent(Record, frozen=True):
    id: str
    commit: str | None = None
    body: bytes = b""
    # Of a body whose signature leaves its id out, and which could so come again under another.
    digest: str | None = None


class Armed(Tagged, frozen=True):
    """A trigger is seen for the first time. What lies before that is not owed."""

    mission: str
    trigger: str
    at: float
    commit: str | None = None


class WindowOpened(Tagged, frozen=True, tag="Opened"):
    mission: str
    key: str
    at: float
    end: float | None = None
    event: TriggerEvent | None = None


class Claimed(Tagged, frozen=True):
    mission: str
    key: str
    at: float
    holder: str
    # A claim that takes over from a dead holder keeps the first one's.
    pool: str = ""
    reserved: Money = Money()


class Settled(Tagged, frozen=True):
    """It opens the window too, if that never had a chance."""

    mission: str
    key: str
    at: float
    outcome: Outcome
    detail: str = ""
    # By the run since it began. If nobody knows, all that was reserved counts.
    spent: Money | None = None
    end: float | None = None
    # Of the mission that the run was given.
    fingerprint: str = ""


class Reopened(Tagged, frozen=True):
    mission: str
    key: str
    at: float
    # The run is to go on only with the mission that it last had, as for the dashboard's Continue.
    unedited: bool = False


class Told(Tagged, frozen=True):
    """The channels have had their tries at a notice."""

    mission: str
    notice: str


class Retired(Tagged, frozen=True):
    """The window leaves the fold. Its marks are in the archive by now."""

    mission: str
    key: str


class Drawn(Tagged, frozen=True):
    """A run that a person starts or resumes reserves money in the pool, as a window's does."""

    mission: str
    run: str
    at: float
    holder: str
    pool: str
    reserved: Money
    # So far, which also settles its earlier draw. None for a new run.
    spent: Money | None = None


class Accounted(Tagged, frozen=True):
    """What a run that drew has spent since it began. If nobody knows, its draw counts as it is."""

    mission: str
    run: str
    at: float
    spent: Money | None = None


_OfWindows = Armed | WindowOpened | Claimed | Settled | Reopened | Told | Retired
Line = _OfWindows | Drawn | Accounted


def marks(key: str, event: TriggerEvent | None) -> list[str]:
    """All by which a window is known if it comes again."""
    return [key, event.digest] if event and event.digest else [key]


class Charge(Record, frozen=True):
    pool: str
    at: float
    amount: Money
    settled: bool = False
    by_hand: bool = False

    def settled_at(self, before: Money, after: Money | None) -> "Charge":
        """For what the run had spent when this was reserved, and has spent now if that is known."""
        if after is None:
            return replace(self, settled=True)
        more = (max(0.0, after.of(unit) - before.of(unit)) for unit in ("usd", "tokens"))
        return replace(self, amount=Money(*more), settled=True)


class Draw(Record, frozen=True):
    """A run's latest. Its charge can be put right until the run draws again."""

    line: Drawn
    charge: Charge

    def accounted(self, spent: Money | None) -> "Draw":
        return replace(self, charge=self.charge.settled_at(self.line.spent or Money(), spent))


@dataclass(slots=True)
class Window:
    mission: str
    key: str
    opened: float
    end: float | None = None
    event: TriggerEvent | None = None
    holder: str | None = None
    charge: Charge | None = None
    spent: Money = field(default_factory=Money)
    settled: Settled | None = None
    reopened: bool = False
    fingerprint: str = ""
    unedited: bool = False

    @property
    def run(self) -> str:
        return f"{self.mission}-{self.key}"

    @property
    def state(self) -> str:
        return self.settled.outcome if self.settled else "running" if self.holder else "waiting"

    @property
    def ceiling(self) -> Money:
        """For the run as a whole: what it had spent before this claim, and what is reserved."""
        return self.charge.amount.on_top_of(self.spent) if self.charge else Money()


@dataclass(slots=True)
class MissionWindows:
    """One mission's part of the schedule log."""

    windows: dict[str, Window] = field(default_factory=dict)
    # Those that are not settled, oldest first.
    open: dict[str, Window] = field(default_factory=dict)
    armed: dict[str, Armed] = field(default_factory=dict)
    digests: set[str] = field(default_factory=set)
    last_end: float = 0.0
    untold: dict[str, Settled] = field(default_factory=dict)
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    latest: Settled | None = None
    last_well: float = 0.0
    retired: int = 0
    # The end of the newest window of the clock's that is retired.
    retired_end: float = 0.0
    # Marks that this process has lately found in the archive. They are no part of the fold.
    recalled: deque[str] = field(default_factory=lambda: deque(maxlen=RECALLED))

    def knows(self, key: str, event: TriggerEvent | None = None) -> bool:
        """If not, the window may still be a retired one. `ScheduleLog` then asks the archive."""
        places = (self.windows, self.digests, self.recalled)
        return any(mark in place for mark in marks(key, event) for place in places)

    @property
    def running(self) -> Window | None:
        return next((window for window in self.open.values() if window.holder), None)


class ScheduleState:
    def __init__(self) -> None:
        self.pages: defaultdict[str, MissionWindows] = defaultdict(MissionWindows)
        # By run.
        self.draws: dict[str, Draw] = {}
        # The charges that can no longer change, by pool.
        self.past: defaultdict[str, list[Charge]] = defaultdict(list)

    def charges(self, pool: str, but: str | None = None) -> list[Charge]:
        """`but` is a run whose latest draw is left out."""
        going = (window.charge for page in self.pages.values() for window in page.open.values())
        drawn = (draw.charge for run, draw in self.draws.items() if run != but)
        return [*self.past[pool], *(c for c in (*going, *drawn) if c and c.pool == pool)]

    def drawn_for(self, window: Window) -> str | None:
        """The id of the window's run, if an order has set it going. The next claim takes over."""
        drawn = (run for run, draw in self.draws.items() if draw.line.mission == window.run)
        return next(drawn, None) if window.reopened else None

    def enter(self, line: Line) -> None:
        match line:
            case Drawn():
                self._draw(line)
            case Accounted():
                self.draws[line.run] = self.draws[line.run].accounted(line.spent)
            case _:
                self._enter_on(self.pages[line.mission], line)

    def _draw(self, line: Drawn) -> None:
        if earlier := self.draws.pop(line.run, None):
            self._file(earlier.accounted(line.spent).charge, line.at)
        since = line.at - CHARGE_SECONDS
        self.draws = {
            run: draw
            for run, draw in self.draws.items()
            if draw.line.at >= since or not draw.charge.settled
        }
        self.draws[line.run] = Draw(line, Charge(line.pool, line.at, line.reserved, by_hand=True))

    def _enter_on(self, page: MissionWindows, line: _OfWindows) -> None:
        match line:
            case Armed():
                page.armed[line.trigger] = line
            case WindowOpened():
                _open(page, Window(line.mission, line.key, line.at, line.end, line.event))
            case Claimed():
                window = page.windows[line.key]
                window.holder = line.holder
                if run := self.drawn_for(window):
                    del self.draws[run]
                window.charge = window.charge or Charge(line.pool, line.at, line.reserved)
            case Settled():
                if line.key not in page.windows:
                    _open(page, Window(line.mission, line.key, line.at, line.end))
                window = page.open.pop(line.key)
                if window.charge:
                    self._file(window.charge.settled_at(window.spent, line.spent), line.at)
                    window.spent = line.spent or window.spent
                _settle(page, window, line)
            case Reopened():
                window = page.open[line.key] = page.windows[line.key]
                window.settled, window.reopened, window.opened = None, True, line.at
                window.unedited = line.unedited
            case Told():
                page.untold.pop(line.notice, None)
            case Retired():
                window = page.windows.pop(line.key)
                page.digests.difference_update(marks(window.key, window.event))
                page.retired += 1
                page.retired_end = max(page.retired_end, window.end or 0)

    def _file(self, charge: Charge, now: float) -> None:
        past = self.past[charge.pool]
        # A day's worth at a time.
        if past and past[0].at < now - CHARGE_SECONDS - 86400:
            past[:] = (other for other in past if other.at >= now - CHARGE_SECONDS)
        if charge.amount.usd or charge.amount.tokens:
            past.append(charge)


def _open(page: MissionWindows, window: Window) -> None:
    page.windows[window.key] = page.open[window.key] = window
    page.last_end = max(page.last_end, window.end or 0)
    if window.event and window.event.digest:
        page.digests.add(window.event.digest)


def _settle(page: MissionWindows, window: Window, line: Settled) -> None:
    window.settled, window.holder, window.charge = line, None, None
    window.fingerprint = line.fingerprint or window.fingerprint
    page.latest = line
    page.outcomes[line.outcome] += 1
    if line.outcome in UNTOLD:
        page.untold[f"{line.key}-{page.outcomes.total()}"] = line
    if line.outcome in WELL:
        page.last_well = line.at
        # The others may be resumed, and then need theirs.
        window.event = window.event and replace(window.event, body=b"")
