"""How the result of a job changes a run."""

import hashlib
import re

from msgspec.structs import replace

from common.base.text import one_line
from common.domain.mission.run_spec import Lesson
from common.domain.mission.task import KINDS, Rejection, Setback, Task
from common.domain.protocol.events import Halt, RunEnded
from common.domain.protocol.jobs import (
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
from common.domain.state.job_table import Posting
from common.domain.state.merging import Draft
from common.domain.state.phases import Ended, Queued, Ready, Rejected, Unapproved, Waiting, Worked
from common.domain.state.state import MAX_LESSONS, ChangeApproval, State, Streak
from common.domain.state.task_table import PLAN, Card

_LESSON = re.compile(r"^\W*lesson\W*:\W*(.+)", re.IGNORECASE | re.MULTILINE)
UNCHANGED = Ended("skipped", "nothing needed changing")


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
            pass  # `common.domain.fold.gating` records it, and the scheduler decides what follows.
        case AuditJob(), Audited():
            state.iteration.audit_job, state.iteration.audit = None, result
        case GateJob() | AuditJob(), Failed(rejection):
            # No task is to blame. The job is issued again when the run is resumed.
            if isinstance(job, GateJob):
                state.merging.forget(job.id)
                # A search rests on its first run, and on the baseline of the base.
                if not (state.merging.search and state.merging.search.runs and state.sound):
                    state.withdraw_search()
            else:
                state.iteration.audit_job = None
            state.halt = Halt("environment", rejection.reason)
        case _:
            raise TypeError(f"{type(result).__name__} is no result of a {type(job).__name__}")


def add_plan(state: State, tasks: tuple[Task, ...], area: Card | None = None) -> None:
    approved = not state.mission.approval.plan
    cards = state.board.add(tasks, state.iteration.number, area, approved=approved)
    state.unproposed += [card.id for card in cards if not card.approved]


def reopen_features(state: State, tasks: tuple[str, ...]) -> None:
    audit, state.iteration.audit = state.iteration.audit, None
    assert audit
    for card in (state.board.cards[task] for task in tasks):
        task = replace(card.task, after=(), reopens=card.id)
        (again,) = state.board.add([task], state.iteration.number)
        again.setbacks.append(Setback(card.attempts, audit.regressed[card.id]))
        card.reopened_as.append(again)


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
    left = [card for card in state.board.cards.values() if not isinstance(card.phase, Ended)]
    if state.format > 1:
        for card in left:
            state.interrupt(card)
        for job in (state.iteration.plan_job, state.iteration.audit_job):
            if job and state.docket.all[job].epoch and not state.docket.all[job].result:
                state.iteration.interrupted = job
    state.withdraw_gate()
    state.merging.draft = Draft()
    for posting in state.docket.open():
        state.docket.take_back(posting, "closed")
    state.iteration.plan_job = state.iteration.audit_job = None
    state.waits.clear()
    state.unproposed.clear()
    state.unshadowed.clear()
    state.shadowing.clear()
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
    card.idle_output = result.output if isinstance(result, Attempted) else ""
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
            card.verified, card.uninstalled = result.verified, result.uninstalled
            if job.change.empty and _is_replaced(state, job.change.base):
                # That nothing needed changing there says nothing of the head.
                card.tries_on_rung -= 1
                state.board.move(card, Ready())
            # What needed no change on top of a draft is done only if that draft lands.
            elif job.change.empty and not state.merging.draft.heads:
                state.streak = Streak()
                deliver(state, card, job.change.base, UNCHANGED)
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


def _is_replaced(state: State, head: str) -> bool:
    return state.format > 1 and head in state.former_heads and head != state.work_start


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


def deliver(state: State, card: Card, head: str, ended: Ended) -> None:
    card.delivered_at, card.former = head, None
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
