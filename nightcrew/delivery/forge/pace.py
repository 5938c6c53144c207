"""When the next request may go to a forge. All the runs of a process share each host's pace."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from common.base.text import duration
from common.domain.mission.pull_request import ForgeKind
from nightcrew.delivery.forge.errors import Silent, Unsettled
from nightcrew.host import screen

MINUTE, HOUR = 60.0, 3600.0
# GitHub asks for a second between writes when there are many. One run's few go at once.
FEW_WRITES, WRITE_GAP = 10, 1.0
_WORTH_SAYING = 10.0


@dataclass(frozen=True, slots=True)
class Limit:
    """At most so many points in any stretch of so many seconds."""

    points: int
    seconds: float
    per_read: int
    per_write: int


LIMITS: dict[ForgeKind, tuple[Limit, ...]] = {
    # The secondary rate limits: on content, and on points.
    "github": (Limit(80, MINUTE, 0, 1), Limit(500, HOUR, 0, 1), Limit(900, MINUTE, 1, 5)),
    # GitLab.com's for notes, its lowest on content, and for reading a project, its lowest here.
    "gitlab": (Limit(60, MINUTE, 0, 1), Limit(400, MINUTE, 1, 1)),
}


class Pace:
    def __init__(self, kind: ForgeKind, host: str) -> None:
        self.clock: Callable[[], float] = time.monotonic
        self.sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
        self._host = host
        # For each limit, the time of each point that it still counts.
        self._spent = {limit: deque[float](maxlen=limit.points) for limit in LIMITS[kind]}
        self._writes = deque[float](maxlen=FEW_WRITES)
        self._writing, self._sending = asyncio.Lock(), asyncio.Lock()
        self._holder: object = None
        self._limited_until, self._silences = float("-inf"), 0

    @asynccontextmanager
    async def turn(self, *, write: bool, patience: float) -> AsyncIterator[None]:
        """Until it ends, only this task sends requests, and they do not wait.

        Raises if the forge has asked to be left alone for longer than `patience`.
        """
        if self._holder is asyncio.current_task():
            yield
            return
        async with AsyncExitStack() as stack:
            if write:
                # Apart from the queue of all requests, so that reads go on meanwhile.
                await stack.enter_async_context(self._writing)
                await self._wait(write, patience)
            silences = self._silences
            await stack.enter_async_context(self._sending)
            if silences != self._silences:
                # Or else each of a long queue would wait out a timeout of its own.
                raise Unsettled(f"{self._host} gave no answer in time")
            await self._wait(write, patience)
            self._holder = asyncio.current_task()
            try:
                yield
            except Silent:
                self._silences += 1
                raise
            finally:
                self._holder = None

    def count(self, *, write: bool) -> None:
        """When a request is over, since the forge counted it no later than that."""
        now = self.clock()
        for limit, spent in self._spent.items():
            spent.extend([now] * (limit.per_write if write else limit.per_read))
        if write:
            self._writes.append(now)

    def pause(self, seconds: float) -> None:
        """The forge has asked for it."""
        self._limited_until = max(self._limited_until, self.clock() + seconds)

    async def _wait(self, write: bool, patience: float) -> None:
        while True:
            now = self.clock()
            if (limited := self._limited_until - now) > patience:
                raise Unsettled(f"{self._host} is rate-limiting", limited)
            if (wait := max(limited, self._free_at(write, now) - now)) <= 0:
                return
            if wait >= _WORTH_SAYING:
                screen.say(f"Waiting {duration(wait)} to stay within the limits of {self._host}.")
            await self.sleep(wait)

    def _free_at(self, write: bool, now: float) -> float:
        times = [now]
        for limit, spent in self._spent.items():
            excess = len(spent) + (limit.per_write if write else limit.per_read) - limit.points
            if excess > 0:
                times.append(spent[excess - 1] + limit.seconds)
        if write and len(self._writes) == FEW_WRITES and now - self._writes[0] < MINUTE:
            times.append(self._writes[-1] + WRITE_GAP)
        return max(times)


# A lock belongs to one event loop.
_PACES = WeakKeyDictionary[asyncio.AbstractEventLoop, dict[str, Pace]]()


def pace_of(kind: ForgeKind, host: str) -> Pace:
    paces = _PACES.setdefault(asyncio.get_running_loop(), {})
    return paces.setdefault(host, Pace(kind, host))
