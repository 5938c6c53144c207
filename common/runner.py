"""The job runner of all three roles: slots, claims, heartbeats, and handing jobs back."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from common.asks import Briefing, Claim, LetGo
from common.assignment import Assignment, Released
from common.bus import switchboard
from common.bus.connection import Overtaken
from common.bus.queues import LEASE_SECONDS, Delivery, Inbox
from common.errors import NightcrewError
from common.events import JobFinished, JobReturned
from common.jobs import Failed, Queue, Result
from common.premises import Premises
from common.task import Refused, Rejection
from common.text import one_line

log = logging.getLogger(__name__)

Handler = Callable[[Assignment], Awaitable[Result]]

# How long a process that is leaving tries to say so. After that, its leases run out by themselves.
FAREWELL_SECONDS = 2.0


@dataclass(slots=True)
class _Held:
    delivery: Delivery
    work: "asyncio.Task[None] | None" = None
    assignment: Assignment | None = None
    recalled: bool = False


class Runner:
    def __init__(self, premises: Premises, handler: Handler, drain: float) -> None:
        """`drain` is how long a model call that is out may take once the process must leave."""
        self._premises, self._handler, self._drain = premises, handler, drain
        self._held: dict[tuple[str, str, int], _Held] = {}

    async def serve(self, slots: Mapping[Queue, int]) -> None:
        """Work until cancelled, and then hand every job back."""
        await switchboard.on_recall(self._premises.bus, self._recall)
        heartbeat = asyncio.create_task(self._heartbeat())
        try:
            async with asyncio.TaskGroup() as group:
                for queue, number in slots.items():
                    group.create_task(self._pull(queue, number))
        finally:
            work = [held.work for held in self._held.values() if held.work]
            for held in self._held.values():
                if held.assignment:
                    held.assignment.grace = self._drain
            for task in work:
                task.cancel()
            await asyncio.gather(*work, return_exceptions=True)
            heartbeat.cancel()

    async def _pull(self, queue: Queue, slots: int) -> None:
        inbox, free = await Inbox.open(self._premises.bus, queue), asyncio.Semaphore(slots)
        while True:
            await free.acquire()
            delivery = await inbox.next()
            ticket = delivery.ticket
            key = ticket.run, ticket.job.id, ticket.number
            if held := self._held.get(key):
                # Redelivered because this process was slow, or posted twice. The work goes on.
                # A second copy may go only once the first is known to be the one that counts.
                if held.assignment and delivery.sequence != held.delivery.sequence:
                    await delivery.done()
                free.release()
                continue

            def finished(task: "asyncio.Task[None]", key: tuple[str, str, int] = key) -> None:
                del self._held[key]
                free.release()
                if not task.cancelled() and (error := task.exception()):
                    log.error("job %s of %s was dropped", key[1], key[0], exc_info=error)

            held = self._held[key] = _Held(delivery)
            held.work = asyncio.create_task(self._hold(held))
            held.work.add_done_callback(finished)

    async def _hold(self, held: _Held) -> None:
        site = self._premises.site(held.delivery.ticket.run)
        site.jobs += 1
        try:
            if assignment := await self._claim(held.delivery):
                held.assignment = assignment
                await assignment.report(await self._do(assignment))
                await held.delivery.done()
        except (Released, Overtaken):
            # If the ticket is void, word of that is on its way, and takes it off the queue.
            await self._until_recalled(held)
        except asyncio.CancelledError:
            await self._hand_back(held)
            raise
        finally:
            site.jobs -= 1
            site.last_used = time.monotonic()

    async def _claim(self, delivery: Delivery) -> Assignment | None:
        premises, ticket = self._premises, delivery.ticket
        site = premises.site(ticket.run)
        known, version = site.charter, site.version
        claim = Claim(
            uuid.uuid4().hex[:12],
            ticket.job.id,
            ticket.number,
            premises.holder,
            delivery.sequence,
            version,
        )
        answer = await switchboard.ask(premises.bus, ticket.run, claim)
        if not isinstance(answer, Briefing):
            if isinstance(answer, LetGo) and answer.obsolete:
                await delivery.done()
            return None
        if charter := answer.charter:
            site.charter, site.version = charter, answer.version
            site.bundles.cache.cut_history_at(charter.source.shallow)
        charter = charter or known
        assert charter
        return Assignment(premises, ticket, answer, charter)

    async def _do(self, assignment: Assignment) -> JobFinished | JobReturned:
        job, epoch = assignment.job.id, assignment.briefing.epoch
        try:
            if epoch > 1:
                assignment.earlier = await assignment.transcript.take_over(epoch)
            return JobFinished(job, await self._handler(assignment))
        except (Released, Overtaken):
            raise
        except Refused as error:
            return JobFinished(job, Failed(error.rejection))
        except (NightcrewError, OSError) as error:
            return JobReturned(
                job, epoch, f"{one_line(str(error), 2000)} [{self._premises.holder}]"
            )
        except Exception as error:
            # A fault in nightcrew costs this job, and not the others in the process.
            log.exception("job %s crashed", job)
            reason = f"nightcrew failed, which is a bug: {one_line(repr(error))}"
            return JobFinished(job, Failed(Rejection("crash", reason)))

    async def _until_recalled(self, held: _Held) -> None:
        try:
            await asyncio.sleep(0 if held.recalled else FAREWELL_SECONDS)
        finally:
            if held.recalled:
                await held.delivery.done()

    async def _hand_back(self, held: _Held) -> None:
        with suppress(TimeoutError, NightcrewError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                if held.recalled:
                    await held.delivery.done()
                    return
                if assignment := held.assignment:
                    await assignment.report(
                        JobReturned(assignment.job.id, assignment.briefing.epoch)
                    )
                await held.delivery.put_back()

    def _recall(self, run: str, job: str, ticket: int) -> None:
        if (held := self._held.get((run, job, ticket))) and held.work and not held.recalled:
            held.recalled = True
            held.work.cancel()

    async def _heartbeat(self) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            for held in list(self._held.values()):
                await held.delivery.heartbeat()
            await self._premises.tidy()
