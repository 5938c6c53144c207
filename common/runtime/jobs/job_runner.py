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
    FindingsJob,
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
from common.runtime.jobs.job_context import JobContext, Postponed, Released
from common.runtime.jobs.policy import Forbidden
from common.runtime.jobs.process_context import ProcessContext
from common.runtime.telemetry import log_context
from common.runtime.telemetry.log_context import Subject
from common.runtime.telemetry.meters import QueueMeter

log = logging.getLogger("common.runner")

_Report = JobFinished | JobReturned | BundlesLost | RunEnded
Handler = Callable[[JobContext], Awaitable[Result]]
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
    job_context: JobContext | None = None
    recalled: bool = False
    claim: str = field(default_factory=lambda: uuid.uuid4().hex[:12])


class JobRunner:
    def __init__(
        self, process: ProcessContext, handler: Handler, drain: float, admit: Admitter | None = None
    ) -> None:
        """`drain` is how long a model call that is out may take once the process must leave."""
        self._process, self._handler, self._drain = process, handler, drain
        self._admit = admit
        self._held: dict[tuple[str, str, int], _Held] = {}
        self._inboxes: list[Inbox] = []

    async def serve(self, slots: Mapping[Queue, int]) -> None:
        """Work until cancelled, and then hand every job back."""
        await request_reply.on_recall(self._process.bus, self._recall)
        # It goes on while the jobs are handed back.
        heartbeat = background.start(self._heartbeat(), "the heartbeat")
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_tidy())
                group.create_task(self._drop_what_the_bus_loses())
                for queue, number in slots.items():
                    group.create_task(self._pull(queue, number))
        finally:
            for meter in self._process.meters.queues.values():
                meter.slots = 0
            work = [held.work for held in self._held.values() if held.work]
            for held in self._held.values():
                if not held.recalled:
                    self._stop(held)
            closing = (inbox.aclose() for inbox in self._inboxes)
            await asyncio.gather(*work, *closing, return_exceptions=True)
            heartbeat.cancel()

    async def _pull(self, queue: Queue, slots: int) -> None:
        inbox, free = await Inbox.open(self._process.bus, queue), asyncio.Semaphore(slots)
        self._inboxes.append(inbox)
        meter = self._process.meters.queues[queue] = QueueMeter(slots)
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
                if held.job_context and delivery.sequence != held.delivery.sequence:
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
        resources = self._process.runs.of(held.delivery.ticket.run)
        resources.jobs += 1
        try:
            room = await self._admit(held.delivery.ticket) if self._admit else nullcontext()
            if room is None:
                await held.delivery.put_back()
                return
            with room:
                if job_context := await self._see_claim_through(held):
                    await self._see_job_through(held, job_context)
                    await held.delivery.done()
        except (Released, Overtaken):
            # If the ticket is void, word of that is on its way, and takes it off the queue.
            await self._until_recalled(held)
        except asyncio.CancelledError:
            await self._hand_back(held)
            raise
        finally:
            resources.jobs -= 1
            resources.last_used = time.monotonic()

    async def _see_job_through(self, held: _Held, job_context: JobContext) -> None:
        briefing, began, outcome = job_context.briefing, time.monotonic(), "dropped"
        if subject := log_context.subject.get():
            subject.mission_version = briefing.version
        held.meter.redeliveries += briefing.epoch > 1
        kind = type(job_context.job).__name__.removesuffix("Job").lower()
        log.info("%s job started", kind, extra={"fields": {"epoch": briefing.epoch}})
        try:
            report = await self._do(job_context)
            if isinstance(report, JobFinished):
                report = replace(report, claim=held.claim)
            await job_context.report(report)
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

    async def _see_claim_through(self, held: _Held) -> JobContext | None:
        """A claim that was granted and then abandoned would count as the death of a holder."""
        claim = asyncio.ensure_future(self._claim(held.delivery, held.claim))
        try:
            return await asyncio.shield(claim)
        except asyncio.CancelledError:
            await asyncio.wait([claim], timeout=0 if held.recalled else FAREWELL_SECONDS / 2)
            raise
        finally:
            if claim.done() and not claim.cancelled() and not claim.exception():
                held.job_context = claim.result()
            claim.cancel()

    async def _claim(self, delivery: Delivery, claim_id: str) -> JobContext | None:
        process, ticket = self._process, delivery.ticket
        resources = process.runs.of(ticket.run)
        known, version = resources.run_spec, resources.version
        claim = Claim(
            claim_id,
            ticket.job.id,
            ticket.number,
            process.holder,
            delivery.sequence,
            version,
            # What this process found out last decides what a gate job gets as its content.
            resources.reported if isinstance(ticket.job, GateJob) else 0,
            FORMAT,
        )
        answer = await request_reply.ask(process.bus, ticket.run, claim)
        if not isinstance(answer, Briefing):
            if isinstance(answer, LetGo) and answer.obsolete:
                await delivery.done()
            return None
        if run_spec := answer.run_spec:
            resources.run_spec, resources.version = run_spec, answer.version
            resources.bundles.cache.cut_history_at(run_spec.source.shallow)
        run_spec = run_spec or known
        assert run_spec
        return JobContext(process, ticket, answer, run_spec)

    async def _do(self, job_context: JobContext) -> _Report:
        job, epoch = job_context.job.id, job_context.briefing.epoch
        try:
            job_context.run_spec = self._process.policy.admit(job_context.run_spec)
            if epoch > 1:
                job_context.earlier = await job_context.transcript.take_over(epoch)
            return JobFinished(job, await self._handler(job_context))
        except (Released, Overtaken):
            raise
        except Postponed:
            return JobReturned(job, epoch)
        except Forbidden as error:
            return await _turn_away(job_context, str(error))
        except Refused as error:
            return JobFinished(job, Failed(error.rejection))
        except (NightcrewError, OSError) as error:
            log.warning("job %s cannot be done here: %s", job, error)
            if isinstance(error, Lost) and (lost := await _what_can_be_redone(job_context)):
                return lost
            return JobReturned(job, epoch, f"{one_line(str(error), 2000)} [{self._process.holder}]")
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
                if job_context := held.job_context:
                    await job_context.report(
                        JobReturned(job_context.job.id, job_context.briefing.epoch)
                    )
                await held.delivery.put_back()

    def _recall(self, run: str, job: str, ticket: int) -> None:
        if (held := self._held.get((run, job, ticket))) and not held.recalled:
            held.recalled = True
            self._stop(held)

    def _stop(self, held: _Held, *, at_once: bool = False) -> None:
        """A reply that is on its way is paid for, and is of use if the job is taken up again."""
        if held.job_context:
            held.job_context.grace = 0.0 if at_once else self._drain
        if held.work:
            held.work.cancel()

    async def _drop_what_the_bus_loses(self) -> None:
        bus, reconnection = self._process.bus, self._process.bus.reconnection
        while await reconnection.wait():
            reconnection = bus.reconnection
            self._process.runs.forget_logs()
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
                await self._process.runs.tidy()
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


async def _what_can_be_redone(job_context: JobContext) -> BundlesLost | None:
    """A head that is lost cannot. The next `run` or `submit` sends that again."""

    async def is_lost(commit: str) -> bool:
        try:
            await job_context.fetch(commit)
        except Lost:
            return True
        return False

    async def lacks(candidate: Candidate) -> bool:
        former = (candidate.former.base, candidate.former.commit) if candidate.former else ()
        return any([await is_lost(commit) for commit in (candidate.change.commit, *former)])

    match job := job_context.job:
        case WorkJob() | JudgeJob() if not await is_lost((await job_context.state()).work_start):
            return BundlesLost(job.id, (job.task.id,))
        case FindingsJob() if not await is_lost((await job_context.state()).work_start):
            tasks = tuple([task.id for task, change in job.changes if await is_lost(change.commit)])
            return BundlesLost(job.id, tasks) if tasks else None
        case GateJob() if job.purpose != "prove" and not await is_lost(job.onto):
            tasks = tuple([c.task for c in job.candidates if await lacks(c)])
            return None if WHOLE in tasks else BundlesLost(job.id, tasks)
        case _:
            return None


async def _turn_away(job_context: JobContext, reason: str) -> JobReturned | RunEnded:
    """A run that has something to lose only stops, so that it can go on once it is put right."""
    state = await Log(job_context.bus, job_context.run).load()
    if state and not (state.ended or state.ledger.spent.model_calls or state.tasks.rows):
        return RunEnded("refused", reason)
    return JobReturned(job_context.job.id, job_context.briefing.epoch, reason)
