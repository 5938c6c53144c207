"""How the result of a job changes a run."""

import hashlib
import re

from msgspec.structs import replace

from common.charter import Lesson, Source
from common.events import Halt, RunEnded
from common.jobs import (
    Accept,
    Attempted,
    Audited,
    AuditJob,
    EndIteration,
    Failed,
    Gated,
    GateJob,
    Job,
    JudgeJob,
    PlanJob,
    Planned,
    Result,
    Retry,
    Shadowed,
    ShadowJob,
    WorkJob,
)
from common.run.board import PLAN, Card
from common.run.docket import Posting
from common.run.phases import Ended, Queued, Ready, Rejected, Unapproved, Waiting, Worked
from common.run.state import MAX_LESSONS, ChangeApproval, Landing, State, Streak
from common.task import KINDS, Rejection, Setback, Task
from common.text import one_line

_LESSON = re.compile(r"^\W*lesson\W*:\W*(.+)", re.IGNORECASE | re.MULTILINE)
_UNCHANGED = Ended("skipped", "nothing needed changing")
_REDUNDANT = Ended("skipped", "its change was there already")


def take_result(state: State, posting: Posting, result: Result) -> None:
    job, card = posting.job, state.card_of(posting)
    if isinstance(result, Shadowed) and not result.verdict:
        # The scheduler may have ended it, and then its holder has yet to hear.
        state.docket.take_back(posting, "closed")
    if not isinstance(job, ShadowJob):
        state.last_result = state.elapsed
    state.docket.finish(posting, result)
    state.waits.pop(state.subject_of(posting), None)
    if card:
        card.seconds += posting.seconds
    if isinstance(job, WorkJob):
        state.attempt_times.add(posting.seconds)
    match job, result:
        case PlanJob(), Planned() | Failed() if card:
            _replanned(state, card, result)
        case PlanJob(), Planned():
            state.iteration.planned, state.iteration.remark = True, result.remark
            add_plan(state, result.tasks)
        case PlanJob(), Failed(rejection):
            unspent = not state.board.cards and not state.mission.planner.model
            end_run(
                state,
                RunEnded(
                    "refused" if unspent else "incomplete", rejection.reason, rejection.output
                ),
            )
        case WorkJob(), Attempted() | Failed() if card:
            _attempted(state, card, job, result)
        case JudgeJob(), Accept() | Retry() | EndIteration() | Failed() if card:
            _judged(state, card, job, result)
        case ShadowJob(), Shadowed() | Failed():
            del state.shadowing[job.id]
        case GateJob(), Gated():
            _gated(state, job, result)
        case AuditJob(), Audited():
            state.iteration.audit_job, state.iteration.audit = None, result
        case GateJob() | AuditJob(), Failed(rejection):
            # No task is to blame. The job is issued again when the run is resumed.
            if isinstance(job, GateJob):
                state.merging.job = None
            else:
                state.iteration.audit_job = None
            state.halt = Halt("environment", rejection.reason)
        case _:
            raise TypeError(f"{type(result).__name__} is no result of a {type(job).__name__}")


def add_plan(state: State, tasks: tuple[Task, ...], area: Card | None = None) -> None:
    approved = not state.mission.approval.plan
    cards = state.board.add(tasks, state.iteration.number, area, approved=approved)
    state.unproposed += [card.id for card in cards if not card.approved]


def reject(state: State, card: Card, rejection: Rejection) -> None:
    card.setbacks.append(Setback(card.attempts, rejection, card.change))
    state.rejections[rejection.cause] += 1
    state.board.move(card, Rejected(rejection))
    if KINDS[rejection.cause] == "environment":
        extend_streak(state, rejection)


def extend_streak(state: State, rejection: Rejection) -> None:
    last = state.streak.rejection
    alike = last is not None and last.cause == rejection.cause
    state.streak = Streak(rejection, state.streak.length + 1 if alike else 1)


def end_run(state: State, ended: RunEnded) -> None:
    state.ended, state.halt, state.stopped, state.shortfall = ended, None, None, None
    state.withdraw_gate()
    for posting in state.docket.open():
        state.docket.take_back(posting, "closed")
    state.iteration.plan_job = state.iteration.audit_job = None
    state.waits.clear()
    state.unproposed.clear()
    state.unshadowed.clear()
    state.shadowing.clear()
    left = [card for card in state.board.cards.values() if not isinstance(card.phase, Ended)]
    state.board.cancel(left, ended.reason or "the run ended")


def _replanned(state: State, card: Card, result: Planned | Failed) -> None:
    """A planner answered for one task: an area to plan, or a task that keeps failing."""
    if state.iteration.cut and card.task.kind == "area":
        state.board.cancel([card], "the judge ended the iteration")
    elif card.task.kind != "area":
        if isinstance(result, Planned) and result.tasks:
            state.board.add(result.tasks, card.iteration, card)
        else:
            state.board.move(card, Rejected(card.setbacks[-1].rejection))
    elif isinstance(result, Failed):
        state.board.end(card, Ended("failed", result.rejection.reason, result.rejection.cause))
    elif result.tasks:
        add_plan(state, result.tasks, card)
    else:
        state.board.end(card, Ended("skipped", "its planner found nothing to do"))


def _attempted(state: State, card: Card, job: WorkJob, result: Attempted | Failed) -> None:
    card.change, card.handoff = result.change, result.handoff or card.handoff
    if cost := state.ledger.by_job.get(job.id):
        total, number = state.attempt_costs
        state.attempt_costs = (total + cost, number + 1)
    if isinstance(result, Failed):
        reject(state, card, result.rejection)
        return
    if result.scaffold:
        state.charter = replace(state.charter, scaffold=result.scaffold)
        state.version += 1
    state.board.move(card, Worked(result.change))


def _judged(
    state: State, card: Card, job: JudgeJob, result: Accept | Retry | EndIteration | Failed
) -> None:
    card.judged_by = None if isinstance(result, Failed) else result.by
    passed_commands = isinstance(result, Accept) or card.judged_by
    if state.mission.judge.shadow and passed_commands and not job.change.empty:
        state.unshadowed[job.id] = None
    match result:
        case Accept():
            state.verdicts["accept"] += 1
            card.verified = result.verified
            if job.change.empty:
                state.streak = Streak()
                _deliver(state, card, job.change.base, _UNCHANGED)
            elif result.guarded:
                state.board.move(card, Unapproved(job.change))
                state.waits[card.id] = ChangeApproval(state.now, result.guarded)
            else:
                state.board.move(card, Queued(job.change, state.elapsed))
        case Retry(rejection) | Failed(rejection):
            state.verdicts["retry"] += isinstance(result, Retry)
            reject(state, card, rejection)
        case EndIteration(reason):
            state.verdicts["end_iteration"] += 1
            _cut_iteration(state, reason)
            reject(state, card, Rejection("review", f"the judge ended the iteration: {reason}"))


def _cut_iteration(state: State, reason: str) -> None:
    state.iteration.cut = reason
    unclaimed = (state.card_of(p) for p in state.docket.open() if not p.epoch and _is_new(p.job))
    waiting = (card for card in state.board.lane(Waiting).values() if not card.kept)
    unstarted = [card for card in (*waiting, *unclaimed) if card]
    for card in unstarted:
        state.withdraw(card)
    state.board.cancel(unstarted, "the judge ended the iteration")
    # No task is left that the plan's approval could release.
    state.waits.pop(PLAN, None)
    state.unproposed.clear()


def _is_new(job: Job) -> bool:
    """Whether the job would begin something, and not finish what is begun."""
    match job:
        case PlanJob(task=Task(kind="area")) | WorkJob():
            return True
        case _:
            return False


def _gated(state: State, job: GateJob, result: Gated) -> None:
    merging, cards = state.merging, state.board.cards
    merging.job = None
    if result.seconds is not None:
        merging.durations.append(result.seconds)
        state.gate_times.add(result.seconds)
    stacked = tuple(task for task, _ in result.commits)
    if not job.candidates:
        _gated_alone(state, job, result)
    elif not result.passed:
        # What conflicted may have done so with the culprit, so it keeps its place in the queue.
        merging.confirmed = stacked == merging.suspects
        merging.suspects, merging.failure = stacked, result
    else:
        settled = {candidate.task for candidate in job.candidates}
        if merging.suspects and settled.issuperset(merging.suspects):
            _note_flake(state, merging.failure)
        merging.suspects = tuple(task for task in merging.suspects if task not in settled)
        merging.landed += len(stacked)
        if stacked:
            state.landings.append(Landing(result.head, stacked, state.gate_version))
            state.iteration.gained += len(stacked)
            state.streak = Streak()
        for task, commit in result.commits:
            cards[task].commit = commit
            _deliver(state, cards[task], result.head, Ended("accepted"))
        empty = {candidate.task for candidate in job.candidates if candidate.change.empty}
        for task in result.redundant:
            _deliver(state, cards[task], result.head, _UNCHANGED if task in empty else _REDUNDANT)
        for task in result.conflicts:
            # The head moved under the change. That is nobody's failure, and costs no attempt.
            cards[task].attempts -= 1
            cards[task].tries_on_rung -= 1
            state.board.move(cards[task], Ready())


def _gated_alone(state: State, job: GateJob, result: Gated) -> None:
    """The gate ran on the base, on a new base, or on the head after the gate was edited."""
    merging = state.merging
    doubt = merging.doubt if merging.doubt and merging.doubt.head == result.head else None
    merging.doubt = None if result.passed or doubt else result
    if merging.doubt:
        return
    source, state.next_source = state.next_source, None
    if result.passed:
        _note_flake(state, doubt)
        merging.known_failures = result.failing
        if source:
            _rebuild_on(state, source)
        else:
            last = state.landings.pop() if state.landings else Landing(job.onto)
            state.landings.append(replace(last, gate=state.gate_version))
    elif not state.landings:
        end_run(state, RunEnded("refused", red_base(result.reason, result.failing), result.output))
    else:
        where = "the new base, so the run keeps its old one" if source else "the branch as it is"
        reason = f"the gate fails on {where}: {result.reason}\n{result.output}"
        state.halt = Halt("environment", reason)


def red_base(reason: str, failing: tuple[str, ...]) -> str:
    return (
        f"The gate fails on the base, before any change: {reason}. "
        "Make it pass there, or correct judge.gate, repo.setup or repo.carry."
    ) + " To accept tests that fail already, set judge.known_failures." * bool(failing)


def _note_flake(state: State, failure: Gated | None) -> None:
    if failure:
        state.merging.flaky |= dict.fromkeys(failure.failing or [f"unnamed ({failure.reason})"])


def _rebuild_on(state: State, source: Source) -> None:
    """Send all that had landed through the merge queue again, each change in its turn."""
    cards = state.board.cards
    again = [cards[task] for landing in state.landings for task in landing.tasks]
    # A task that added nothing may have relied on one that did, or fail its check by now.
    again += [
        card
        for card in cards.values()
        if card.label == "skipped"
        and card.change
        and (
            not card.change.empty
            or state.charter.check(card.task)
            or any(other.task.after for other in card.lineage())
        )
    ]
    for card in again:
        assert card.change
        card.kept = Queued(card.change, state.elapsed)
    state.reopen(again)
    state.charter = replace(state.charter, source=source)
    state.version += 1
    state.former_heads.update(landing.head for landing in state.landings)
    state.landings = [Landing(source.base, gate=state.gate_version)]
    # The new base may have paths that the search would have found.
    if state.iteration.planned and (state.mission.planner.find or state.mission.planner.glob):
        state.iteration.planned, state.iteration.plan_job = False, None


def _deliver(state: State, card: Card, head: str, ended: Ended) -> None:
    card.delivered_at = head
    state.board.end(card, ended)
    if card.task.kind == "skeleton" and state.charter.scaffold and len(state.board.cards) == 1:
        add_plan(state, tuple(state.charter.scaffold.features))
    if card.setbacks and card.handoff and card.commit:
        stated = _LESSON.search(card.handoff)
        failure = one_line(card.setbacks[-1].rejection.reason, 100)
        text = one_line(stated[1] if stated else f"After “{failure}”: {card.handoff}", 300)
        lesson = Lesson(
            hashlib.sha256(text.encode()).hexdigest()[:6], text, state.mission.name, card.id
        )
        if all(lesson.id != known.id for known in state.lessons):
            state.lessons = [*state.lessons, lesson][-MAX_LESSONS:]
            state.learned.append(lesson)
