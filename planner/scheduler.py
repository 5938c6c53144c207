"""Connects the pure scheduler to the bus, for every run that wants one.

The lease on a run is the log itself. A planner takes over a run whose scheduler does not answer,
by appending to the log. Every append names the one before it, and nothing is published or
answered until its entry is stored, so a scheduler that was replaced can do no harm.
"""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress

from common.base.errors import NightcrewError
from common.base.text import one_line
from common.bus import queues, request_reply
from common.bus.connection import Bus, Overtaken, Rewound
from common.bus.log import Log, awake, on_wake, runs
from common.domain.fold.replay import Replay
from common.domain.protocol.events import (
    FORMAT,
    Halt,
    LogEntry,
    RunEnded,
    RunStopped,
    SchedulerStarted,
)
from common.domain.protocol.jobs import Ticket
from common.domain.protocol.requests import SchedulerRequest
from common.domain.state.run_metrics import read
from common.domain.state.state import State
from common.runtime.telemetry import log_context
from common.runtime.telemetry.log_context import Subject
from common.runtime.telemetry.metrics_cache import MetricsCache
from planner.campaigns import BudgetTaken, Campaign
from planner.recovery import Findings, Mark, inspect, missing_tickets, reposting
from planner.resting_runs import export_resting_runs
from planner.rules import request_handlers
from planner.rules.turn import due, take_turn

log = logging.getLogger(__name__)

SCAN_SECONDS = 1.0
TICK_SECONDS = 0.2
AFTER_FAULT_SECONDS = 30.0
QUIET_SECONDS = 5.0
NOTHING = Findings()


async def schedule_all(bus: Bus, holder: str, metrics_cache: MetricsCache | None = None) -> None:
    woken = asyncio.Event()
    await on_wake(bus, woken.set)
    tending: dict[str, asyncio.Task[None]] = {}
    async with asyncio.TaskGroup() as group:
        group.create_task(_keep_the_bus_ready(bus))
        if metrics_cache:
            group.create_task(export_resting_runs(bus, metrics_cache))
        while True:
            woken.clear()
            tending = {run: task for run, task in tending.items() if not task.done()}
            for run in await awake(bus):
                if run not in tending:
                    tending[run] = group.create_task(_tend(bus, run, holder, metrics_cache))
            with suppress(TimeoutError):
                async with asyncio.timeout(SCAN_SECONDS):
                    await woken.wait()


async def _keep_the_bus_ready(bus: Bus) -> None:
    """A server that restarts may have lost a queue's consumer, or the mark that wakes a run."""
    while True:
        reconnection = bus.reconnection
        await bus.provide_streams()
        # An autoscaler reads a queue through its consumer, also while no process serves it.
        await queues.provide_all(bus)
        for run in set(await runs(bus)).difference(await awake(bus)):
            with _isolated(run):
                await _wake_if_going(Log(bus, run))
        await reconnection.wait()


async def _wake_if_going(run_log: Log) -> None:
    entry = await run_log.last_entry()
    if entry and not any(isinstance(event, RunEnded | RunStopped) for event in entry.events):
        state = await run_log.load()
        if state and state.going:
            await run_log.wake()


@contextmanager
def _isolated(run: str) -> Iterator[None]:
    """One run that cannot be read must not stop the others."""
    try:
        yield
    except NightcrewError as error:
        log.error("cannot schedule %s: %s", run, error)
    except Exception:
        log.exception("cannot schedule %s", run)


async def _tend(bus: Bus, run: str, holder: str, metrics_cache: MetricsCache | None) -> None:
    log_context.subject.set(Subject(run))
    with _isolated(run):
        try:
            if not await request_reply.is_scheduled(bus, run):
                await _schedule(bus, run, holder, metrics_cache)
            elif metrics_cache:
                metrics_cache.drop(run)
        except Overtaken:
            log.info("another planner schedules %s now", run)
        return
    await asyncio.sleep(AFTER_FAULT_SECONDS)


async def _schedule(bus: Bus, run: str, holder: str, metrics_cache: MetricsCache | None) -> None:
    """After each reconnection it starts from the log again, which may have lost its end."""
    mark = None
    while True:
        scheduler = Scheduler(bus, run, metrics_cache, mark)
        try:
            await scheduler.run(holder)
            return
        except (Rewound, BudgetTaken):
            pass
        except Overtaken:
            if not scheduler.reconnection.is_set():
                raise
        except NightcrewError:
            raise
        except Exception as error:
            await _stop_for(error, Log(bus, run), holder)
            raise
        mark = scheduler.mark
        if await request_reply.is_scheduled(bus, run):
            raise Overtaken


async def _stop_for(error: Exception, run_log: Log, holder: str) -> None:
    """Whoever waits for the run hears of a fault in its scheduler, if the log can still be read."""
    replay, now = Replay(), time.time()
    mark = await run_log.wake_mark()
    await run_log.catch_up(replay)
    if replay.begin(now, taking_over=True).going:
        halt = Halt("environment", f"its scheduler failed, which is a bug: {one_line(repr(error))}")
        entry = LogEntry(FORMAT, now, (SchedulerStarted(holder), RunStopped(halt)), replay.seen)
        await run_log.decide(entry, replay.written)
        await run_log.rest(mark)


class Scheduler:
    def __init__(
        self,
        bus: Bus,
        run: str,
        metrics_cache: MetricsCache | None = None,
        mark: Mark | None = None,
    ) -> None:
        """`mark` is from this process's last scheduler of the run."""
        self._bus, self._run, self._log = bus, run, Log(bus, run)
        self._metrics_cache, self._next_reading = metrics_cache, 0.0
        self._replay, self.mark = Replay(), mark
        self.reconnection, self._campaign = bus.reconnection, Campaign.of(bus, run)
        self._quiet_since, self._missing = (0, 0.0), set[tuple[str, int]]()
        self._stirred = asyncio.Event()
        self._arrived: list[tuple[int, LogEntry]] = []
        # Asks not admitted yet, and those not answered yet, with the address for each answer.
        self._fresh_asks: dict[SchedulerRequest, str] = {}
        self._open_asks: dict[SchedulerRequest, str] = {}

    async def run(self, holder: str) -> None:
        """Schedule until the run comes to rest. Raises `Overtaken` if another planner takes it."""
        wake_mark = await self._log.wake_mark()
        await self._log.catch_up(self._replay)
        if not self._replay.begun:
            log.warning("the bus has lost run %s", self._run)
            await self._log.rest(wake_mark)
            return
        async with request_reply.listening(self._bus, self._run, self._hear):
            reader = asyncio.create_task(self._read())
            try:
                state = await self._turn(holder, await self._inspect())
                log.info("%s schedules %s", holder, self._run)
                if not wake_mark:
                    await self._log.wake()
                while state.going or not await self._may_rest():
                    if self._metrics_cache and time.monotonic() >= self._next_reading:
                        self._post_reading(self._metrics_cache, state)
                    await self._wait(reader)
                    if self._campaign and state.ledger.waiting:
                        await self._campaign.inform(self._run, state)
                    if await self._lacks_tickets(state):
                        await self._turn(found=reposting(state))
                    elif self._admissible() or due(self._replay, time.time()):
                        await self._turn()
            except BaseException:
                if self._metrics_cache:
                    self._metrics_cache.drop(self._run)
                raise
            finally:
                reader.cancel()
        if self._metrics_cache:
            self._metrics_cache.rest(self._run, read(state, self._replay.written, time.time()))

    async def _inspect(self) -> Findings:
        if self.mark:
            await self._bus.provide_streams()
        await queues.provide_all(self._bus)
        state, mark = self._replay.state, self.mark
        same_run = mark and state and state.started == mark.started
        behind = mark if same_run and mark and self._replay.written < mark.sequence else None
        return await inspect(self._bus, self._run, state, behind)

    async def _lacks_tickets(self, state: State) -> bool:
        """Whether the queues lacked the same ones at two looks, with nothing happening between."""
        if self._quiet_since[0] != self._replay.position:
            self._quiet_since, self._missing = (self._replay.position, time.monotonic()), set()
        if time.monotonic() - self._quiet_since[1] < QUIET_SECONDS:
            return False
        await queues.provide_all(self._bus)
        before, self._missing = self._missing, await missing_tickets(self._bus, self._run, state)
        self._quiet_since = self._replay.position, time.monotonic()
        return bool(before & self._missing)

    def _post_reading(self, metrics_cache: MetricsCache, state: State) -> None:
        """Only between turns. Within one the state is ahead of the log, and may never be true."""
        metrics_cache.post(self._run, read(state, self._replay.written, time.time()))
        self._next_reading = time.monotonic() + TICK_SECONDS

    def _hear(self, ask: SchedulerRequest, reply_to: str) -> None:
        (self._open_asks if ask in self._open_asks else self._fresh_asks)[ask] = reply_to
        self._stirred.set()

    def _admissible(self) -> list[SchedulerRequest]:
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
        if self.reconnection.is_set():
            raise Overtaken
        if reader.done():
            reader.result()
        arrived, self._arrived = self._arrived, []
        for sequence, entry in arrived:
            if entry.seen is None:
                self._replay.feed(sequence, entry)
            elif sequence > self._replay.written:
                raise Overtaken
            self._replay.position = sequence

    async def _turn(self, taking_over: str | None = None, found: Findings = NOTHING) -> State:
        asks = self._admissible()
        self._open_asks |= {ask: self._fresh_asks.pop(ask) for ask in asks}

        def turn() -> LogEntry:
            return take_turn(self._replay, asks, time.time(), taking_over, found.events)

        campaign = self._campaign
        entry = await campaign.take_turn(self._run, self._replay, turn) if campaign else turn()
        self._replay.written = await self._log.decide(entry, self._replay.written)
        state = self._replay.state
        assert state
        ledger = state.ledger
        self.mark = Mark(self._replay.written, ledger.spent + ledger.reserved, state.started)
        state.jobs.to_recall += found.void
        if subject := log_context.subject.get():
            subject.mission_version = state.version
        await self._dispatch(state)
        return state

    async def _dispatch(self, state: State) -> None:
        job_table = state.jobs
        if job_table.to_recall:
            await request_reply.recall(self._bus, self._run, job_table.to_recall[-10_000:])
            job_table.to_recall.clear()
        for ask in list(self._open_asks):
            if answer := request_handlers.answer(state, ask):
                await request_reply.reply(self._bus, self._run, self._open_asks.pop(ask), answer)
        # After a takeover all are posted anew, since the last scheduler may not have done so.
        tickets = [Ticket(self._run, p.ticket, p.job) for p in job_table.take_postable()]
        await asyncio.gather(*(queues.post(self._bus, ticket) for ticket in tickets))

    async def _may_rest(self) -> bool:
        """Whoever steers a run reports first and marks it after, so this order misses nothing."""
        mark = await self._log.wake_mark()
        if self._replay.position < await self._log.end() or self._replay.holding:
            return False
        await self._log.rest(mark)
        return True
