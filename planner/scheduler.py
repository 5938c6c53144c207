"""Connects the pure scheduler to the bus, for every run that wants one.

The lease on a run is the log itself. A planner takes over a run whose scheduler does not answer,
by appending to the log. Every append names the one before it, and nothing is published or
answered until its entry is stored, so a scheduler that was replaced can do no harm.
"""

import asyncio
import logging
import time
from contextlib import aclosing, suppress
from typing import get_args

from common import log_context
from common.asks import Ask
from common.bus import queues, switchboard
from common.bus.connection import Bus, Overtaken
from common.bus.log import Log, awake, on_wake
from common.errors import NightcrewError
from common.events import Entry
from common.jobs import Queue, Ticket
from common.log_context import Subject
from common.roster import Roster
from common.run.reading import read
from common.run.replay import Replay
from common.run.state import State
from planner import desk
from planner.turn import due, take_turn

log = logging.getLogger(__name__)

SCAN_SECONDS = 1.0
TICK_SECONDS = 0.2
AFTER_FAULT_SECONDS = 30.0


async def schedule_all(bus: Bus, holder: str, roster: Roster | None = None) -> None:
    woken = asyncio.Event()
    await on_wake(bus, woken.set)
    # An autoscaler reads a queue through its consumer, also while no process serves it.
    for queue in get_args(Queue):
        await queues.Inbox.open(bus, queue)
    tending: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        while True:
            woken.clear()
            tending = {run: task for run, task in tending.items() if not task.done()}
            for run in await awake(bus):
                if run not in tending:
                    tending[run] = group.create_task(_tend(bus, run, holder, roster))
            with suppress(TimeoutError):
                async with asyncio.timeout(SCAN_SECONDS):
                    await woken.wait()


async def _tend(bus: Bus, run: str, holder: str, roster: Roster | None) -> None:
    log_context.subject.set(Subject(run))
    try:
        if not await switchboard.is_scheduled(bus, run):
            await Scheduler(bus, run, roster).run(holder)
        elif roster:
            roster.drop(run)
    except Overtaken:
        log.info("another planner schedules %s now", run)
    except NightcrewError as error:
        # One run that cannot be read must not stop the others.
        log.error("cannot schedule %s: %s", run, error)
        await asyncio.sleep(AFTER_FAULT_SECONDS)


class Scheduler:
    def __init__(self, bus: Bus, run: str, roster: Roster | None = None) -> None:
        self._bus, self._run, self._log = bus, run, Log(bus, run)
        self._roster, self._next_reading = roster, 0.0
        self._replay = Replay()
        self._stirred = asyncio.Event()
        self._arrived: list[tuple[int, Entry]] = []
        # Asks not admitted yet, and those not answered yet, with the address for each answer.
        self._fresh_asks: dict[Ask, str] = {}
        self._open_asks: dict[Ask, str] = {}

    async def run(self, holder: str) -> None:
        """Schedule until the run comes to rest. Raises `Overtaken` if another planner takes it."""
        await self._log.catch_up(self._replay)
        async with switchboard.listening(self._bus, self._run, self._hear):
            reader = asyncio.create_task(self._read())
            try:
                state = await self._turn(holder)
                log.info("%s schedules %s", holder, self._run)
                while state.going or not await self._may_rest():
                    if self._roster and time.monotonic() >= self._next_reading:
                        self._post_reading(self._roster, state)
                    await self._wait(reader)
                    if self._admissible() or due(self._replay, time.time()):
                        await self._turn()
            except BaseException:
                if self._roster:
                    self._roster.drop(self._run)
                raise
            finally:
                reader.cancel()
        if self._roster:
            self._post_reading(self._roster, state)
            self._roster.rest(self._run)

    def _post_reading(self, roster: Roster, state: State) -> None:
        """Only between turns. Within one the state is ahead of the log, and may never be true."""
        roster.post(self._run, read(state, self._replay.written, time.time()))
        self._next_reading = time.monotonic() + TICK_SECONDS

    def _hear(self, ask: Ask, reply_to: str) -> None:
        (self._open_asks if ask in self._open_asks else self._fresh_asks)[ask] = reply_to
        self._stirred.set()

    def _admissible(self) -> list[Ask]:
        return [ask for ask in self._fresh_asks if ask.after <= self._replay.position]

    async def _read(self) -> None:
        async with aclosing(self._log.follow(self._replay.position)) as entries:
            async for arrival in entries:
                self._arrived.append(arrival)
                self._stirred.set()

    async def _wait(self, reader: asyncio.Task[None]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(TICK_SECONDS):
                await self._stirred.wait()
        self._stirred.clear()
        if reader.done():
            reader.result()
        arrived, self._arrived = self._arrived, []
        for sequence, entry in arrived:
            if entry.seen is None:
                self._replay.feed(sequence, entry)
            elif sequence > self._replay.written:
                raise Overtaken
            self._replay.position = sequence

    async def _turn(self, taking_over: str | None = None) -> State:
        asks = self._admissible()
        self._open_asks |= {ask: self._fresh_asks.pop(ask) for ask in asks}
        entry = take_turn(self._replay, asks, time.time(), taking_over)
        self._replay.written = await self._log.decide(entry, self._replay.written)
        state = self._replay.state
        assert state
        if subject := log_context.subject.get():
            subject.mission_version = state.version
        await self._dispatch(state)
        return state

    async def _dispatch(self, state: State) -> None:
        docket = state.docket
        if docket.to_recall:
            await switchboard.recall(self._bus, self._run, docket.to_recall[-10_000:])
            docket.to_recall.clear()
        for ask in list(self._open_asks):
            if answer := desk.answer(state, ask):
                await switchboard.reply(self._bus, self._run, self._open_asks.pop(ask), answer)
        # After a takeover all are posted anew, since the last scheduler may not have done so.
        tickets = [Ticket(self._run, p.ticket, p.job) for p in docket.take_postable()]
        await asyncio.gather(*(queues.post(self._bus, ticket) for ticket in tickets))

    async def _may_rest(self) -> bool:
        """Whoever steers a run reports first and marks it after, so this order misses nothing."""
        mark = await self._log.wake_mark()
        if self._replay.position < await self._log.end() or self._replay.holding:
            return False
        await self._log.rest(mark)
        return True
