"""The job runner of all three roles: slots, claims, heartbeats, and handing jobs back."""

import asyncio
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from common.base import background
from common.base.errors import NightcrewError
from common.base.text import one_line
from common.bus import request_reply
from common.bus.connection import Overtaken
from common.bus.log import Log
from common.bus.objects import Lost
from common.bus.queues import LEASE_SECONDS, Delivery, Inbox
from common.domain.mission.task import Refused, Rejection
from common.domain.protocol.events import FORMAT, BundlesLost, JobFinished, JobReturned, RunEnded
from common.domain.protocol.jobs import (
    Candidate,
    Failed,
    Gated,
    GateJob,
    JudgeJob,
    Queue,
    Result,
    Retry,
    Ticket,
    WorkJob,
)
from common.domain.protocol.requests import Briefing, Claim, LetGo
from common.domain.state.merging import WHOLE
from common.runtime.jobs.job_context import Assignment, Postponed, Released
from common.runtime.jobs.policy import Forbidden
from common.runtime.jobs.process_context import Premises
from common.runtime.telemetry import log_context
from common.runtime.telemetry.log_context import Subject
from common.runtime.telemetry.meters import QueueMeter

log = logging.getLogger("common.runner")

_Report = JobFinished | JobReturned | BundlesLost | RunEnded
Handler = Callable[[Assignment], Awaitable[Result]]
# What a job holds of its host before it is claimed, or None if the host has no room for it now.
Admitter = Callable[[Ticket], Awaitable[AbstractContextManager[object] | None]]

# How long a process that is leaving tries to say so. After that, its leases run out by themselves.
FAREWELL_SECONDS = 2.0
TIDY_SECONDS = 2.0


@dataclass(slots=True)
class _Held:
    delivery: Delivery
    meter: QueueMeter
    work: "asyncio.Task[None] | None" = None
    assignment: Assignment | None = None
    recalled: bool = False
    claim: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


class Runner:
    def __init__(
        self, premises: Premises, handler: Handler, drain: float, admit: Admitter | None = None
    ) -> None:
        """`drain` is how long a model call that is out may take once the process must leave."""
        self._premises, self._handler, self._drain = premises, handler, drain
        self._admit = admit
        self._held: dict[tuple[str, str, int], _Held] = {}
        self._inboxes: list[Inbox] = []

    async def serve(self, slots: Mapping[Queue, int]) -> None:
        """Work until cancelled, and then hand every job back."""
        await request_reply.on_recall(self._premises.bus, self._recall)
        # It goes on while the jobs are handed back.
        heartbeat = background.start(self._heartbeat(), "the heartbeat")
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_tidy())
                group.create_task(self._drop_what_the_bus_loses())
                for queue, number in slots.items():
                    group.create_task(self._pull(queue, number))
        finally:
            for meter in self._premises.meters.queues.values():
                meter.slots = 0
            work = [held.work for held in self._held.values() if held.work]
            for held in self._held.values():
                if not held.recalled:
                    self._stop(held)
            closing = (inbox.aclose() for inbox in self._inboxes)
            await asyncio.gather(*work, *closing, return_exceptions=True)
            heartbeat.cancel()

    async def _pull(self, queue: Queue, slots: int) -> None:
        inbox, free = await Inbox.open(self._premises.bus, queue), asyncio.Semaphore(slots)
        self._inboxes.append(inbox)
        meter = self._premises.meters.queues[queue] = QueueMeter(slots)
        while True:
            await free.acquire()
            delivery = await inbox.next()
            ticket = delivery.ticket
            key = ticket.run, ticket.job.id, ticket.number
            if "/" in ticket.run or "." in ticket.run:
                # A run's id names folders on this host, and nightcrew never makes such a one.
                log.warning("dropped a job of %r, which is no run's id", ticket.run)
                await delivery.done()
                free.release()
                continue
            if held := self._held.get(key):
                # Redelivered because this process was slow, or posted twice. The work goes on.
                # A second copy may go only once the first is known to be the one that counts.
                if held.assignment and delivery.sequence != held.delivery.sequence:
                    await delivery.done()
                meter.redeliveries += delivery.sequence == held.delivery.sequence
                free.release()
                continue

            def finished(task: "asyncio.Task[None]", key: tuple[str, str, int] = key) -> None:
                del self._held[key]
                meter.busy -= 1
                free.release()
                if not task.cancelled() and (error := task.exception()):
                    log.error("job %s of %s was dropped", key[1], key[0], exc_info=error)

            held = self._held[key] = _Held(delivery, meter)
            meter.busy += 1
            # The job's task and its callback each take a copy of the context as it is now.
            outside = log_context.subject.set(Subject.of(ticket.run, ticket.job))
            held.work = asyncio.create_task(self._hold(held))
            held.work.add_done_callback(finished)
            log_context.subject.reset(outside)

    async def _hold(self, held: _Held) -> None:
        site = self._premises.site(held.delivery.ticket.run)
        site.jobs += 1
        try:
            room = await self._admit(held.delivery.ticket) if self._admit else nullcontext()
            if room is None:
                await held.delivery.put_back()
                return
            with room:
                if assignment := await self._see_claim_through(held):
                    await self._see_job_through(held, assignment)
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

    async def _see_job_through(self, held: _Held, assignment: Assignment) -> None:
        briefing, began, outcome = assignment.briefing, time.monotonic(), "dropped"
        if subject := log_context.subject.get():
            subject.mission_version = briefing.version
        held.meter.redeliveries += briefing.epoch > 1
        kind = type(assignment.job).__name__.removesuffix("Job").lower()
        log.info("%s job started", kind, extra={"fields": {"epoch": briefing.epoch}})
        try:
            report = await self._do(assignment)
            if isinstance(report, JobFinished):
                report = replace(report, claim=held.claim)
            await assignment.report(report)
            outcome = _outcome(report)
        except (Released, Overtaken):
            outcome = "released"
            raise
        except asyncio.CancelledError:
            outcome = "released" if held.recalled else "returned"
            raise
        finally:
            fields = {"outcome": outcome, "seconds": round(time.monotonic() - began, 3)}
            log.info("%s job ended: %s", kind, outcome, extra={"fields": fields})

    async def _see_claim_through(self, held: _Held) -> Assignment | None:
        """A claim that was granted and then abandoned would count as the death of a holder."""
        claim = asyncio.ensure_future(self._claim(held.delivery, held.claim))
        try:
            return await asyncio.shield(claim)
        except asyncio.CancelledError:
            await asyncio.wait([claim], timeout=0 if held.recalled else FAREWELL_SECONDS / 2)
            raise
        finally:
            if claim.done() and not claim.cancelled() and not claim.exception():
                held.assignment = claim.result()
            claim.cancel()

    async def _claim(self, delivery: Delivery, claim_id: str) -> Assignment | None:
        premises, ticket = self._premises, delivery.ticket
        site = premises.site(ticket.run)
        known, version = site.charter, site.version
        claim = Claim(
            claim_id,
            ticket.job.id,
            ticket.number,
            premises.holder,
            delivery.sequence,
            version,
            # What this process found out last decides what a gate job gets as its content.
            site.reported if isinstance(ticket.job, GateJob) else 0,
            FORMAT,
        )
        answer = await request_reply.ask(premises.bus, ticket.run, claim)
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

    async def _do(self, assignment: Assignment) -> _Report:
        job, epoch = assignment.job.id, assignment.briefing.epoch
        try:
            assignment.charter = self._premises.policy.admit(assignment.charter)
            if epoch > 1:
                assignment.earlier = await assignment.transcript.take_over(epoch)
            return JobFinished(job, await self._handler(assignment))
        except (Released, Overtaken):
            raise
        except Postponed:
            return JobReturned(job, epoch)
        except Forbidden as error:
            return await _turn_away(assignment, str(error))
        except Refused as error:
            return JobFinished(job, Failed(error.rejection))
        except (NightcrewError, OSError) as error:
            log.warning("job %s cannot be done here: %s", job, error)
            if isinstance(error, Lost) and (lost := await _what_can_be_redone(assignment)):
                return lost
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
        if (held := self._held.get((run, job, ticket))) and not held.recalled:
            held.recalled = True
            self._stop(held)

    def _stop(self, held: _Held, *, at_once: bool = False) -> None:
        """A reply that is on its way is paid for, and is of use if the job is taken up again."""
        if held.assignment:
            held.assignment.grace = 0.0 if at_once else self._drain
        if held.work:
            held.work.cancel()

    async def _drop_what_the_bus_loses(self) -> None:
        bus, checked = self._premises.bus, 0
        while True:
            if checked == bus.client.stats["reconnects"]:
                await bus.reconnection()
            checked = bus.client.stats["reconnects"]
            self._premises.forget_logs()
            for held in list(self._held.values()):
                if await held.delivery.is_lost(bus) and not held.recalled:
                    held.recalled = True
                    self._stop(held, at_once=True)

    async def _heartbeat(self) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            for held in list(self._held.values()):
                await held.delivery.heartbeat()

    async def _keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(TIDY_SECONDS)
            try:
                await self._premises.tidy()
            except Exception:
                log.exception("the worktrees of a run could not be removed")


def _outcome(report: _Report) -> str:
    """In fixed words. What a command or a model said stays in the run's own log."""
    match report:
        case JobFinished(result=Failed(rejection) | Retry(rejection)):
            return f"rejected ({rejection.cause})"
        case JobFinished(result=Gated(passed=passed)):
            return "passed" if passed else "failed"
        case JobFinished(result=result):
            return type(result).__name__.lower()
        case JobReturned() | BundlesLost():
            return "returned"
        case RunEnded():
            return "refused"


async def _what_can_be_redone(assignment: Assignment) -> BundlesLost | None:
    """A head that is lost cannot. The next `run` or `submit` sends that again."""

    async def is_lost(commit: str) -> bool:
        try:
            await assignment.fetch(commit)
        except Lost:
            return True
        return False

    async def lacks(candidate: Candidate) -> bool:
        former = (candidate.former.base, candidate.former.commit) if candidate.former else ()
        return any([await is_lost(commit) for commit in (candidate.change.commit, *former)])

    match job := assignment.job:
        case WorkJob() | JudgeJob() if not await is_lost((await assignment.state()).work_start):
            return BundlesLost(job.id, (job.task.id,))
        case GateJob() if job.purpose != "prove" and not await is_lost(job.onto):
            tasks = tuple([c.task for c in job.candidates if await lacks(c)])
            return None if WHOLE in tasks else BundlesLost(job.id, tasks)
        case _:
            return None


async def _turn_away(assignment: Assignment, reason: str) -> JobReturned | RunEnded:
    """A run that has something to lose only stops, so that it can go on once it is put right."""
    state = await Log(assignment.premises.bus, assignment.run).load()
    if state and not (state.ended or state.ledger.spent.model_calls or state.board.cards):
        return RunEnded("refused", reason)
    return JobReturned(assignment.job.id, assignment.briefing.epoch, reason)
