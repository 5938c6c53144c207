"""One review outside any run: the judge's own code, with a budget of its own and no log."""

import asyncio
import hashlib
import sys
import time
from collections.abc import Container
from contextlib import suppress

import msgspec

from common.agent.caller import ModelChoice
from common.agent.loop import GaveUp
from common.base import files
from common.base.errors import NightcrewError
from common.base.record import Record
from common.bus.transcript import Transcript
from common.domain.mission.mission import Ceilings
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change
from common.domain.protocol.events import Call, CallSettled, Event
from common.domain.protocol.jobs import JudgeJob, Ticket, Verdict
from common.domain.protocol.requests import Briefing
from common.domain.protocol.steps import Step
from common.domain.state.budget import amount, broken
from common.domain.state.ledger import Ledger, most_extra, with_extra, worst_case
from common.runtime.jobs.job_context import JobContext
from common.runtime.jobs.process_context import ProcessContext
from common.runtime.workspaces.workspace import Workspace
from judge.review.review import duty_for, prompt_id, review_change
from judge.review.review_prompt import to_decide
from nightcrew.runs.rejudging.cases import LabelledChange

MOST_CALLS, MOST_FAILURES = 40, 5


class ReviewResult(Record, frozen=True):
    verdict: Verdict
    usd: float
    tokens: int
    seconds: float


class Spent(Exception):
    """The next call does not fit the budget."""


class ReviewBudget:
    """As in a run, a call goes out only if its worst case fits."""

    def __init__(self, ceilings: Ceilings, lowered: Container[str] = ()) -> None:
        """The `lowered` ceilings are what the schedule's day or month had left."""
        self.ledger, self._ceilings, self._lowered = Ledger(), ceilings, lowered
        self._settled = asyncio.Event()

    async def reserve(self, call: Call) -> int:
        ledger, cost = self.ledger, worst_case(call)
        while key := broken(self._ceilings, ledger.spent + ledger.reserved + cost):
            if not ledger.out:
                limit, used, more = (
                    amount(key, getattr(of, key)) for of in (self._ceilings, ledger.spent, cost)
                )
                name = "what the schedule's budgets leave" if key in self._lowered else f"--{key}"
                raise Spent(f"{name} is {limit}: {used} is used, and a call may take {more}")
            self._settled.clear()
            await self._settled.wait()
        taken = ledger.spent + ledger.reserved
        extra = most_extra(
            call, lambda n: not broken(self._ceilings, taken + worst_case(with_extra(call, n)))
        )
        ledger.waiting[call.id] = call
        ledger.grant(call.id, extra)
        return extra

    def settle(self, settled: CallSettled) -> None:
        self.ledger.settle(settled, 0.0)
        self._settled.set()


class _Unrecorded(Transcript):
    async def append(self, step: Step) -> None:
        pass


class OfflineReview(JobContext):
    """Its commits are in the cache already, so it never uses the bus."""

    def __init__(
        self,
        process: ProcessContext,
        run: str,
        run_spec: RunSpec,
        review_budget: ReviewBudget,
        case: LabelledChange,
        label: str,
    ) -> None:
        facts = (
            case.change,
            case.task,
            run_spec.mission.model(label),
            prompt_id(run_spec, duty_for(case.task)),
            to_decide(run_spec, case.task, sys.maxsize),
        )
        key = hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:24]
        job = JudgeJob(key, case.task, case.attempt, case.change)
        super().__init__(process, Ticket(run, 1, job), Briefing(1, case.change.base, 1), run_spec)
        self.transcript = _Unrecorded(process.bus, run, key)
        self._review_budget, self._label = review_budget, label
        self._kept = self.cache.path / "rulings" / key
        self._calls = self._failures = 0
        self._trouble, self._waited = "", 0.0

    async def ruling(self) -> ReviewResult:
        """A ruling is kept, so that asking again, or for more, pays for none twice."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(self._kept.read_bytes(), type=ReviewResult)
        assert isinstance(self.job, JudgeJob)
        await self.models.get(self.run_spec.mission.model(self._label))
        async with self.workspace(self.job.change.commit, "clean") as workspace:
            began = time.monotonic()
            reviewer = ModelChoice("judge", self._label)
            verdict = await review_change(self, workspace, self.job, reviewer, checked=False)
            seconds = time.monotonic() - began - self._waited
        cost = self._review_budget.ledger.by_job[self.job.id]
        ruling = ReviewResult(verdict, cost.usd, round(cost.tokens), seconds)
        self._kept.parent.mkdir(exist_ok=True)
        files.replace_with(self._kept, msgspec.json.encode(ruling))
        return ruling

    async def reserve(self, call: Call) -> int:
        if self._failures >= MOST_FAILURES:
            raise NightcrewError(f"{MOST_FAILURES} calls in a row failed. {self._trouble}")
        if self._calls >= MOST_CALLS:
            raise GaveUp("looping", f"it made {MOST_CALLS} calls")
        began = time.monotonic()
        extra = await self._review_budget.reserve(call)
        self._waited += time.monotonic() - began
        return extra

    async def report(self, event: Event) -> None:
        assert isinstance(event, CallSettled)
        self._review_budget.settle(event)
        self._calls += event.ending == "answered"
        self._failures = 0 if event.ending == "answered" else self._failures + 1
        self._trouble = event.reason

    async def count_tool_call(self) -> None:
        pass

    async def save(self, workspace: Workspace) -> Change:
        return await workspace.snapshot("rejudge")
