"""Finds out, as a scheduler takes a run over, whether the bus has lost some of its records.

The streams are written separately, so a power cut can leave the log behind the others.
"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from common.bus import queues, transcript
from common.bus.connection import Bus
from common.bus.objects import Lost
from common.domain.mission.mission import Role
from common.domain.protocol.events import Call, Event, RecordsLost
from common.domain.protocol.jobs import queue_of
from common.domain.protocol.steps import Replied
from common.domain.state.ledger import Spend
from common.domain.state.state import State

# Jobs may have been issued of which nothing is left, but an object that is named for one.
_UNTRACED_JOBS = 1000
_READERS = 16
_ROLES: dict[str, Role] = {"plan": "planner", "judge": "judge", "shadow": "shadow"}


class Mark(NamedTuple):
    """How far the log had got when this process last wrote to it."""

    sequence: int
    spent: Spend
    # Tells the run from a later one with its id.
    started: float


class Findings(NamedTuple):
    events: Sequence[Event] = ()
    # The jobs and numbers of the tickets whose holders must stop, once the events are recorded.
    void: Sequence[tuple[str, int]] = ()


async def inspect(bus: Bus, run: str, state: State | None, behind: Mark | None) -> Findings:
    """`behind` is a mark that the log no longer reaches."""
    known, last = (state.jobs.all, state.jobs.last_number) if state else ({}, 0)
    stored, posted = await transcript.jobs(bus, run), await queues.tickets(bus, run)
    newest = max((int(job[1:]) for job in (*stored, *dict(posted))), default=0)
    unclaimed = any(job in known and not known[job].epoch for job in stored)
    ahead = any(job in known and number > known[job].ticket for job, number in posted)
    calls: list[Call] = []
    if state is None or state.mission.model_labels():
        still_open = {job_row.id for job_row in state.jobs.open()} if state else set()
        jobs = [job for job in stored if job in still_open or int(job[1:]) > last]
        calls = await _unrecorded_calls(bus, run, state, jobs)
    if behind or calls or ahead or unclaimed or newest > last:
        calls += _remainder(state, calls, behind) if behind else []
        return Findings([RecordsLost(max(newest, last) + _UNTRACED_JOBS, tuple(calls))], [*posted])
    if state and state.jobs.open() and await queues.made_at(bus) > state.now:
        return reposting(state)
    return Findings()


async def missing_tickets(bus: Bus, run: str, state: State) -> set[tuple[str, int]]:
    """One is also missing for a moment when its job has just ended."""
    job_table = state.jobs
    unposted = {job for line in job_table.to_publish.values() for job in line}
    out = (*job_table.running.values(), *job_table.queued.values())
    posted = {(job_row.id, job_row.ticket) for job_row in out if job_row.id not in unposted}
    return posted and posted - await queues.tickets(bus, run)


def reposting(state: State) -> Findings:
    return Findings([RecordsLost(state.jobs.last_number + _UNTRACED_JOBS, of_queues=True)])


async def _unrecorded_calls(bus: Bus, run: str, state: State | None, jobs: list[str]) -> list[Call]:
    found, todo = list[Call](), iter(jobs)

    async def read() -> None:
        for job in todo:
            try:
                steps = await transcript.Transcript(bus, run, job).read()
            except Lost:
                continue
            replies = [step for step in steps if isinstance(step, Replied)]
            role: Role = "worker"
            if state and (job_row := state.jobs.all.get(job)):
                counted = state.ledger.by_job.get(job, Spend()).model_calls
                del replies[: round(counted) + (job_row.call in state.ledger.out)]
                role = _ROLES.get(queue_of(job_row.job), role)
            found.extend(
                Call(r.settled.call, job, role, r.model, r.reply.usage.total, r.settled.usd)
                for r in replies
            )

    await asyncio.gather(*(read() for _ in range(_READERS)))
    return found


def _remainder(state: State | None, calls: list[Call], behind: Mark) -> list[Call]:
    counted = state.ledger.spent + state.ledger.reserved if state else Spend()
    usd = behind.spent.usd - counted.usd - sum(call.usd for call in calls)
    tokens = round(behind.spent.tokens - counted.tokens - sum(call.tokens for call in calls))
    return [Call("", "", "worker", "an unknown model", tokens, max(usd, 0.0))] if tokens > 0 else []
