"""How the result of a job changes a run."""

import hashlib
import re

from msgspec.structs import replace

from common.base.text import one_line
from common.domain.fold.withdrawing import interrupt, withdraw, withdraw_gate, withdraw_search
from common.domain.mission.relevance import with_lessons
from common.domain.mission.run_spec import Lesson
from common.domain.mission.scope import within
from common.domain.mission.task import KINDS, Rejection, Setback, Task
from common.domain.protocol.events import Halt, RunEnded
from common.domain.protocol.jobs import (
    NO_VERDICT,
    Accept,
    Attempted,
    Audited,
    AuditJob,
    Counted,
    EndIteration,
    Failed,
    FindingsJob,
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
from common.domain.state.job_table import JobRow
from common.domain.state.merging import Draft
from common.domain.state.phases import (
    Ended,
    Queued,
    Ready,
    Rejected,
    Unapproved,
    Uncounted,
    Unreviewed,
    Waiting,
    Worked,
)
from common.domain.state.state import ChangeApproval, State, Streak
from common.domain.state.task_table import PLAN, TaskRow

_LESSON = re.compile(r"^\W*lesson\W*:\W*(.+)", re.IGNORECASE | re.MULTILINE)
UNCHANGED = Ended("skipped", "nothing needed changing")


def take_result(state: State, job_row: JobRow, result: Result) -> None:
    job, row = job_row.job, state.task_row_of(job_row)
    if isinstance(result, Shadowed) and not result.verdict:
        # The scheduler may have ended it, and then its holder has yet to hear.
        state.jobs.take_back(job_row, "closed")
    if not isinstance(job, ShadowJob):
        state.shadow.last_result = state.elapsed
    state.jobs.finish(job_row, result)
    state.waits.pop(state.subject_of(job_row), None)
    if row:
        row.seconds += job_row.seconds
        state.statistics.task_seconds += job_row.seconds
    if isinstance(job, WorkJob):
        state.statistics.attempt_times.add(job_row.seconds)
    match job, result:
        case PlanJob(), Planned() | Failed() if row:
            _replanned(state, row, result)
        case PlanJob(), Planned():
            state.iteration.planned, state.iteration.remark = True, result.remark
            if state.findings.before is None:
                state.findings.before = result.findings
            add_plan(state, result.tasks)
        case PlanJob(), Failed(rejection):
            unspent = not state.tasks.rows and not state.mission.planner.model
            end_run(
                state,
                RunEnded(
                    "refused" if unspent else "incomplete", rejection.reason, rejection.output
                ),
            )
        case WorkJob(), Attempted() | Failed() if row:
            _attempted(state, row, job, result)
        case JudgeJob(), Accept() | Retry() | EndIteration() | Failed() if row:
            _judged(state, row, job, result)
        case ShadowJob(), Shadowed() | Failed():
            del state.shadow.open[job.id]
        case GateJob(), Gated():
            pass  # `common.domain.fold.gating` records it, and the scheduler decides what follows.
        case AuditJob(), Audited():
            state.iteration.audit_job, state.iteration.audit = None, result
        case FindingsJob(), Counted():
            _counted(state, job, result)
        case FindingsJob(), Failed(rejection):
            state.halt = Halt("environment", rejection.reason)
        case GateJob() | AuditJob(), Failed(rejection):
            # No task is to blame. The job is issued again when the run is resumed.
            if isinstance(job, GateJob):
                state.merging.forget(job.id)
                # A search rests on its first run, and on the baseline of the base.
                if not (state.merging.search and state.merging.search.runs and state.sound):
                    withdraw_search(state)
            else:
                state.iteration.audit_job = None
            state.halt = Halt("environment", rejection.reason)
        case _:
            raise TypeError(f"{type(result).__name__} is no result of a {type(job).__name__}")


def add_plan(state: State, tasks: tuple[Task, ...], area: TaskRow | None = None) -> None:
    approved = not state.mission.approval.plan
    rows = state.tasks.add(tasks, state.iteration.number, area, approved=approved)
    state.unproposed += [row.id for row in rows if not row.approved]


def reopen_features(state: State, tasks: tuple[str, ...]) -> None:
    audit, state.iteration.audit = state.iteration.audit, None
    assert audit
    for row in (state.tasks.rows[task] for task in tasks):
        check = state.run_spec.check(row.task) if row.task.check_repair else row.task.check
        task = replace(row.task, after=(), reopens=row.id, check=check, check_repair=None)
        (again,) = state.tasks.add([task], state.iteration.number)
        again.setbacks.append(Setback(row.attempts, audit.regressed[row.id]))
        row.reopened_as.append(again)


def reject(state: State, row: TaskRow, rejection: Rejection) -> None:
    row.setbacks.append(Setback(row.attempts, rejection, row.change))
    state.statistics.rejections[rejection.cause] += 1
    state.tasks.move(row, Rejected(rejection))
    # A repair of the check stands only with the consent that came with an accepted change.
    if row.task.check_repair and rejection.cause != "gate":
        row.task = replace(row.task, check_repair=None)
    if KINDS[rejection.cause] == "environment":
        extend_streak(state, rejection)


def extend_streak(state: State, rejection: Rejection) -> None:
    last = state.streak.rejection
    alike = last is not None and last.cause == rejection.cause
    state.streak = Streak(rejection, state.streak.length + 1 if alike else 1)


def end_run(state: State, ended: RunEnded) -> None:
    state.ended, state.halt, state.stopped, state.shortfall = ended, None, None, None
    left = [row for row in state.tasks.rows.values() if not isinstance(row.phase, Ended)]
    if state.format > 1:
        for row in left:
            interrupt(state, row)
        for job in (state.iteration.plan_job, state.iteration.audit_job):
            if job and state.jobs.all[job].epoch and not state.jobs.all[job].result:
                state.iteration.interrupted = job
    withdraw_gate(state)
    state.merging.draft = Draft()
    for job_row in state.jobs.open():
        state.jobs.take_back(job_row, "closed")
    state.iteration.plan_job = state.iteration.audit_job = None
    state.waits.clear()
    state.unproposed.clear()
    state.shadow.due.clear()
    state.shadow.open.clear()
    state.tasks.cancel(left, ended.reason or "the run ended")


def _replanned(state: State, row: TaskRow, result: Planned | Failed) -> None:
    """A planner answered for one task: an area to plan, or a task that keeps failing."""
    if state.iteration.cut and row.task.kind == "area":
        state.tasks.cancel([row], "the judge ended the iteration")
    elif row.task.kind != "area":
        if isinstance(result, Planned) and result.tasks:
            if state.format > 1 and any(_goes_beyond(t, row.task) for t in result.tasks):
                add_plan(state, result.tasks, row)
            else:
                state.tasks.add(result.tasks, row.iteration, row)
        else:
            state.tasks.move(row, Rejected(row.setbacks[-1].rejection))
    elif isinstance(result, Failed):
        state.tasks.end(row, Ended("failed", result.rejection.reason, result.rejection.cause))
    elif result.tasks:
        add_plan(state, result.tasks, row)
    else:
        state.tasks.end(row, Ended("skipped", "its planner found nothing to do"))


def _goes_beyond(part: Task, whole: Task) -> bool:
    """Whether an approval of the whole does not cover this part of it."""
    inside = part.paths and all(within(path, whole.paths) for path in part.paths)
    return bool(part.command or (whole.paths and not inside))


def _attempted(state: State, row: TaskRow, job: WorkJob, result: Attempted | Failed) -> None:
    row.change, row.handoff = result.change, result.handoff or row.handoff
    row.idle_output = result.output if isinstance(result, Attempted) else ""
    if cost := state.ledger.by_job.get(job.id):
        total, number = state.statistics.attempt_costs
        state.statistics.attempt_costs = (total + cost, number + 1)
    if isinstance(result, Failed):
        reject(state, row, result.rejection)
        return
    row.task = result.amended or row.task
    if result.scaffold:
        state.run_spec = replace(state.run_spec, scaffold=result.scaffold)
        state.version += 1
    if state.mission.planner.findings and not state.run_spec.check(row.task):
        state.tasks.move(row, Uncounted(result.change, state.elapsed))
    else:
        state.tasks.move(row, Worked(result.change))


def _counted(state: State, job: FindingsJob, result: Counted) -> None:
    """A task that an order has set back meanwhile waits for another such job."""
    for task, change in job.changes:
        row = state.tasks.rows[task.id]
        if not (isinstance(row.phase, Uncounted) and row.phase.change == change):
            continue
        if rejection := result.refused.get(row.id):
            reject(state, row, rejection)
        else:
            row.counted = change
            state.tasks.move(row, Worked(change))


def _judged(
    state: State, row: TaskRow, job: JudgeJob, result: Accept | Retry | EndIteration | Failed
) -> None:
    state.merging.in_review.discard(row.id)
    row.judged_by = None if isinstance(result, Failed) else result.by
    if row.judged_by and row.judged_by.model:
        state.statistics.reviewers.setdefault(row.judged_by.model, job.id)
    if isinstance(result, Accept) and result.unreviewed:
        row.deleted_tests = result.deleted_tests
        state.tasks.move(row, Unreviewed(job.change, state.elapsed))
        return
    passed_commands = isinstance(result, Accept) or row.judged_by
    if state.mission.judge.shadow and passed_commands and not job.change.empty:
        state.shadow.due[job.id] = None
    match result:
        case Accept():
            state.statistics.verdicts["accept"] += 1
            row.verified, row.uninstalled = result.verified, result.uninstalled
            row.unverified, row.deleted_tests = result.unverified, result.deleted_tests
            if not job.change.empty:
                state.experience.note_accepted(row)
            if job.change.empty and _is_replaced(state, job.change.base):
                # That nothing needed changing there says nothing of the head.
                row.tries_on_rung -= 1
                state.tasks.move(row, Ready())
            # What needed no change on top of a draft is done only if that draft lands.
            elif job.change.empty and not state.merging.draft.heads:
                state.streak = Streak()
                deliver(state, row, job.change.base, UNCHANGED)
            elif result.guarded:
                state.tasks.move(row, Unapproved(job.change))
                state.waits[row.id] = ChangeApproval(state.now, result.guarded)
            else:
                state.tasks.move(row, Queued(job.change, state.elapsed))
        case Retry(rejection) | Failed(rejection):
            state.statistics.verdicts["retry"] += isinstance(result, Retry)
            if row.judged_by and not rejection.reason.startswith(NO_VERDICT):
                state.experience.note_refused(row.task, rejection)
            reject(state, row, rejection)
        case EndIteration(reason):
            state.statistics.verdicts["end_iteration"] += 1
            _cut_iteration(state, reason)
            reject(state, row, Rejection("review", f"the judge ended the iteration: {reason}"))


def _is_replaced(state: State, head: str) -> bool:
    return state.format > 1 and head in state.rewrites.former_heads and head != state.work_start


def _cut_iteration(state: State, reason: str) -> None:
    state.iteration.cut = reason
    unclaimed = (state.task_row_of(p) for p in state.jobs.open() if not p.epoch and _is_new(p.job))
    waiting = (row for row in state.tasks.lane(Waiting).values() if not row.kept)
    unstarted = [row for row in (*waiting, *unclaimed) if row]
    for row in unstarted:
        withdraw(state, row)
    state.tasks.cancel(unstarted, "the judge ended the iteration")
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


def deliver(state: State, row: TaskRow, head: str, ended: Ended) -> None:
    row.delivered_at, row.former = head, None
    state.tasks.end(row, ended)
    if row.task.kind == "skeleton" and state.run_spec.scaffold and len(state.tasks.rows) == 1:
        add_plan(state, tuple(state.run_spec.scaffold.features))
    if row.setbacks and row.handoff and row.commit:
        stated = _LESSON.search(row.handoff)
        failure = one_line(row.setbacks[-1].rejection.reason, 100)
        text = one_line(stated[1] if stated else f"After “{failure}”: {row.handoff}", 300)
        name = hashlib.sha256(text.encode()).hexdigest()[:6]
        lesson = Lesson(name, text, state.mission.name, row.id, row.task.paths[:5])
        state.lessons = with_lessons(state.lessons, [lesson])
        if state.lessons[-1] is lesson:
            state.learned.append(lesson)
