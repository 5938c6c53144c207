"""All that is known about one task or one job: for `show` and the dashboard."""

from collections.abc import AsyncIterator, Iterator
from textwrap import indent
from typing import Literal, NamedTuple

from common.base.text import dollars, duration, one_line
from common.base.threads import blocking
from common.bus.log import Log
from common.bus.transcript import Transcript
from common.domain.mission.task import Change, Rejection
from common.domain.protocol import jobs as j
from common.domain.protocol.steps import (
    ContextOpened,
    Observed,
    Ran,
    Replied,
    Said,
    Step,
    TakenOver,
)
from common.domain.state.job_table import JobRow
from common.domain.state.phases import Ended
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from common.runtime.transfer.bundles import Bundles, Lost
from common.test_runners.evidence import failing_in
from nightcrew.views.text.marks import marks_of
from nightcrew.views.text.narration import doing, opinion
from nightcrew.views.text.planned import amendments
from nightcrew.views.text.summary import verified_by

AFTER_THE_JUDGE = "After the judge"


class DetailPart(NamedTuple):
    """One thing that happened in a job."""

    kind: Literal["note", "command", "prompt", "reply", "call", "output", "diff", "outcome"]
    heading: str
    body: str | None = None
    # The job that has the whole of the output that `body` is taken from.
    job: str | None = None

    def __str__(self) -> str:
        if self.body is None:
            return self.heading
        if self.kind == "call":
            return f"  > {self.heading} {self.body}"
        body = self.body if self.kind == "diff" else _quoted(self.body)
        if self.job:
            body += f"\nThe whole output: nightcrew show {self.job}"
        return f"{self.heading}\n{body}" if self.heading else body


async def diff(bundles: Bundles, change: Change) -> str:
    try:
        await bundles.fetch(change.commit)
    except Lost:
        return "[The bus no longer has this diff.]"
    return (await blocking(bundles.cache.diff, change)).decode(errors="replace").rstrip("\n")


def facts(state: State, row: TaskRow) -> dict[str, str]:
    task, ended = row.task, row.phase if isinstance(row.phase, Ended) else None
    known = {
        "State": row.label + (f" ({ended.reason})" if ended and ended.reason else ""),
        "Description": task.description,
        "Paths": ", ".join(task.paths),
        "Check": state.run_spec.check(task),
        "Planner's command": task.command,
        **amendments(task),
        "Findings": "\n    ".join(map(str, task.findings)),
        "Steps": "; ".join(task.steps),
        "After": ", ".join(task.after),
        "Part of": row.parent and row.parent.id,
        "Replaced by": ", ".join(part.id for part in row.parts),
        "Commit": row.commit and state.on_branch(row.commit),
        "Verified by": ", ".join(verified_by(row)),
        "Marked": ", ".join(
            f"attempt {attempt} {'good' if good else 'bad'}"
            for attempt, good in marks_of(state, row).items()
            if good is not None
        ),
        "Not verified": "; ".join(row.unverified),
        "Cost": (usd := state.spent_on(row).usd) and dollars(usd),
    }
    return {name: str(value) for name, value in known.items() if value}


def describe(state: State, row: TaskRow) -> str:
    lines = (f"  {name}: {value}" for name, value in facts(state, row).items())
    return "\n".join([f"Task {row.id}: {row.task.title}", *lines])


def history(state: State, row: TaskRow) -> Iterator[JobRow | DetailPart]:
    """A task's jobs, with what none of them holds: second opinions, and later refusals."""
    later = {
        s.attempt: s.rejection for s in row.setbacks if s.rejection.cause in ("gate", "denied")
    }
    # A change may be judged both before the gate and after it.
    judged = (state.jobs.all[job].job for job in row.jobs)
    last = {job.attempt: job.id for job in judged if isinstance(job, j.JudgeJob)}
    after = {last[attempt]: refused for attempt, refused in later.items() if attempt in last}
    # What a run of `planner.findings` refuses comes before no judge.
    worked = (state.jobs.all[job] for job in row.jobs)
    made = {
        w.job.attempt
        for w in worked
        if isinstance(w.job, j.WorkJob) and isinstance(w.result, j.Attempted)
    }
    uncounted = {s.attempt: s.rejection for s in row.setbacks if s.attempt in made - last.keys()}
    shadows = {p.job.judged: p for p in state.jobs.all.values() if isinstance(p.job, j.ShadowJob)}
    for job_row in (state.jobs.all[job] for job in row.jobs):
        yield job_row
        if isinstance(job_row.job, j.WorkJob) and (left := uncounted.get(job_row.job.attempt)):
            yield DetailPart("outcome", _refusal(left), left.output)
        if job_row.id in shadows:
            yield shadows[job_row.id]
        if refused := after.get(job_row.id):
            yield DetailPart("outcome", _refusal(refused), refused.output, refused.job)


def planning(state: State) -> list[JobRow]:
    """The jobs that planned or audited whole iterations."""
    return [
        job_row
        for job_row in state.jobs.all.values()
        if isinstance(job_row.job, j.PlanJob | j.AuditJob) and not j.task_of(job_row.job)
    ]


def took(job_row: JobRow) -> str:
    if job_row.result:
        return duration(job_row.seconds)
    return job_row.status.replace("closed", "withdrawn")


async def parts(state: State, log: Log, job_row: JobRow) -> AsyncIterator[DetailPart]:
    result = job_row.result
    for step in await Transcript(log.bus, log.run, job_row.id).read():
        for part in _step(step):
            yield part
    if isinstance(result, j.Attempted | j.Failed) and result.change and not result.change.empty:
        bundles = Bundles(log.bus, log.run)
        bundles.cache.cut_history_at(state.run_spec.source.shallow)
        yield DetailPart("diff", "The change:", await diff(bundles, result.change))
    if result:
        # The command's whole output is above, where the failing tests may be hard to find.
        shown = result.rejection.output if isinstance(result, j.Retry | j.Failed) else ""
        yield DetailPart("outcome", _outcome(result), shown if failing_in(shown) else None)
    verdict = result.verdict if isinstance(result, j.Shadowed | j.Audited) else result
    if isinstance(verdict, j.Verdict) and verdict.by:
        yield DetailPart("note", f"Judged by {verdict.by.model}, with prompt {verdict.by.prompt}.")


async def of_task(state: State, log: Log, row: TaskRow) -> AsyncIterator[str]:
    yield describe(state, row)
    for item in history(state, row):
        if isinstance(item, DetailPart):
            yield f"\n== {AFTER_THE_JUDGE}\n{item}"
        else:
            async for text in of_job(state, log, item):
                yield text


async def of_plan(state: State, log: Log) -> AsyncIterator[str]:
    for job_row in planning(state):
        async for text in of_job(state, log, job_row):
            yield text
    for row in state.tasks.rows.values():
        yield "\n" + describe(state, row)


async def of_job(state: State, log: Log, job_row: JobRow) -> AsyncIterator[str]:
    yield f"\n== {job_row.id}: {one_line(doing(state, job_row.job))} ({took(job_row)})"
    async for part in parts(state, log, job_row):
        yield str(part)


def _step(step: Step) -> Iterator[DetailPart]:
    match step:
        case TakenOver():
            yield DetailPart("note", "-- another process continues here --")
        case Ran():
            output = f"{step.output.rstrip()}\n[exit code {step.code}]".lstrip("\n")
            yield DetailPart("command", f"The {step.purpose}: {step.command}", output)
        case ContextOpened(handoff=None):
            yield DetailPart("prompt", "Prompt:", step.prompt)
        case ContextOpened():
            yield DetailPart(
                "prompt", "-- a fresh context, with this handoff --", step.handoff or ""
            )
        case Said():
            yield DetailPart("prompt", "Told:", step.text)
        case Replied(reply, model):
            yield DetailPart("reply", f"{model}:", reply.text or reply.reason or None)
            yield from (DetailPart("call", call.name, call.arguments) for call in reply.calls)
        case Observed():
            yield DetailPart("output", "", step.whole or step.result.text)


def _outcome(result: j.Result) -> str:
    match result:
        case j.Planned():
            return f"Planned: {', '.join(task.id for task in result.tasks) or 'nothing'}"
        case j.Attempted():
            return "No change." if result.change.empty else "Handed to the judge."
        case j.Accept(unreviewed=True):
            return "Its review waits until it has passed the gate."
        case j.Accept():
            unverified = "".join(f"\nNot verified: {item}" for item in result.unverified)
            return f"Verdict: accept. {result.reason}".rstrip() + unverified
        case j.Retry():
            return f"Verdict: retry. {_refusal(result.rejection)}"
        case j.EndIteration():
            return f"Verdict: end the iteration. {result.reason}"
        case j.Shadowed(verdict, reason):
            said = _outcome(verdict) if verdict else f"No verdict: {reason}"
            return f"The shadow judge, which decides nothing. {said}"
        case j.Failed():
            return _refusal(result.rejection)
        case j.Gated():
            tasks = ", ".join(task for task, _ in result.commits) or "no change"
            return f"{'Passed' if result.passed else 'Failed'} with {tasks}."
        case j.Counted(refused):
            return f"Refused: {', '.join(refused) or 'none'}"
        case j.Audited():
            findings = (
                result.unmet.reason if result.unmet else None,
                opinion(result.verdict) if result.verdict else None,
            )
            return f"The goal: {'; '.join(filter(None, findings)) or 'reached'}"


def _refusal(rejection: Rejection) -> str:
    return f"Refused ({rejection.cause}): {rejection.reason}"


def _quoted(text: str) -> str:
    return indent(text.rstrip(), "  | ", lambda _: True)
