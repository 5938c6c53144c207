"""All that is known about one task or one job: what `show` prints."""

from collections.abc import AsyncIterator, Iterator
from textwrap import indent

from common import jobs as j
from common.bundles import Bundles
from common.bus.log import Log
from common.bus.transcript import Transcript
from common.run.board import Card
from common.run.docket import Posting
from common.run.phases import Ended
from common.run.state import State
from common.steps import Observed, Opened, Ran, Replied, Said, Step, TakenOver
from common.task import Change, Rejection
from common.text import dollars, duration, one_line
from common.threads import blocking
from nightcrew.views.narration import doing, opinion
from nightcrew.views.summary import verified_by


async def diff(bundles: Bundles, change: Change) -> str:
    await bundles.fetch(change.commit)
    return (await blocking(bundles.cache.diff, change)).decode(errors="replace").rstrip("\n")


def describe(state: State, card: Card) -> str:
    task, ended = card.task, card.phase if isinstance(card.phase, Ended) else None
    facts = {
        "State": card.label + (f" ({ended.reason})" if ended and ended.reason else ""),
        "Description": task.description,
        "Paths": ", ".join(task.paths),
        "Check": state.charter.check(task),
        "Steps": "; ".join(task.steps),
        "After": ", ".join(task.after),
        "Part of": card.parent and card.parent.id,
        "Replaced by": ", ".join(part.id for part in card.parts),
        "Commit": card.commit,
        "Verified by": ", ".join(verified_by(card)),
        "Cost": (usd := state.spent_on(card).usd) and dollars(usd),
    }
    lines = (f"  {name}: {value}" for name, value in facts.items() if value)
    return "\n".join([f"Task {card.id}: {task.title}", *lines])


async def of_task(state: State, log: Log, card: Card) -> AsyncIterator[str]:
    yield describe(state, card)
    # No job of the task's own holds the gate's or a person's refusal.
    later = {
        s.attempt: s.rejection for s in card.setbacks if s.rejection.cause in ("gate", "denied")
    }
    for posting in (state.docket.all[job] for job in card.jobs):
        async for text in of_job(state, log, posting):
            yield text
        if isinstance(posting.job, j.JudgeJob) and (refused := later.get(posting.job.attempt)):
            yield f"\n== After the judge\n{_refusal(refused)}\n{_quoted(refused.output)}"


async def of_plan(state: State, log: Log) -> AsyncIterator[str]:
    for posting in state.docket.all.values():
        if isinstance(posting.job, j.PlanJob | j.AuditJob) and not j.task_of(posting.job):
            async for text in of_job(state, log, posting):
                yield text
    for card in state.board.cards.values():
        yield "\n" + describe(state, card)


async def of_job(state: State, log: Log, posting: Posting) -> AsyncIterator[str]:
    result = posting.result
    took = duration(posting.seconds) if result else posting.status.replace("closed", "withdrawn")
    yield f"\n== {posting.id}: {one_line(doing(state, posting.job))} ({took})"
    for step in await Transcript(log.bus, log.run, posting.id).read():
        for text in _step(step):
            yield text
    if isinstance(result, j.Attempted | j.Failed) and result.change and not result.change.empty:
        bundles = Bundles(log.bus, log.run)
        bundles.cache.cut_history_at(state.charter.source.shallow)
        yield f"The change:\n{await diff(bundles, result.change)}"
    if result:
        yield _outcome(result)


def _step(step: Step) -> Iterator[str]:
    match step:
        case TakenOver():
            yield "-- another process continues here --"
        case Ran():
            yield f"The {step.purpose}: {step.command}"
            yield _quoted(f"{step.output.rstrip()}\n[exit code {step.code}]".lstrip("\n"))
        case Opened(handoff=None):
            yield f"Prompt:\n{_quoted(step.prompt)}"
        case Opened():
            yield f"-- a fresh context, with this handoff --\n{_quoted(step.handoff or '')}"
        case Said():
            yield f"Told:\n{_quoted(step.text)}"
        case Replied(reply, model):
            yield f"{model}" + (f":\n{_quoted(reply.text)}" if reply.text else ":")
            yield from (f"  > {call.name} {call.arguments}" for call in reply.calls)
        case Observed():
            yield _quoted(step.whole or step.result.text)


def _outcome(result: j.Result) -> str:
    match result:
        case j.Planned():
            return f"Planned: {', '.join(task.id for task in result.tasks) or 'nothing'}"
        case j.Attempted():
            return "No change." if result.change.empty else "Handed to the judge."
        case j.Accept():
            return f"Verdict: accept. {result.reason}".rstrip()
        case j.Retry():
            return f"Verdict: retry. {_refusal(result.rejection)}"
        case j.EndIteration():
            return f"Verdict: end the iteration. {result.reason}"
        case j.Failed():
            return _refusal(result.rejection)
        case j.Gated():
            tasks = ", ".join(task for task, _ in result.commits) or "no change"
            return f"{'Passed' if result.passed else 'Failed'} with {tasks}."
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
