"""How what a person does changes a run. Each function says whether the event still applied."""

from msgspec.structs import replace

from common.domain.fold import format_1, rebase, together
from common.domain.fold.results import reject
from common.domain.fold.withdrawing import (
    interrupt,
    reopen,
    withdraw,
    withdraw_gate,
    withdraw_search,
)
from common.domain.mission.mission import Budget
from common.domain.mission.run_spec import RunSpec, Source
from common.domain.mission.task import Change, Rejection, Task
from common.domain.protocol.events import Answered, Resumed, RolledBack, Ruled
from common.domain.protocol.jobs import AuditJob, WorkJob
from common.domain.state.phases import (
    DELIVERED,
    UNFINISHED,
    Busy,
    Ended,
    Interrupted,
    Queued,
    Ready,
    Unapproved,
    Worked,
)
from common.domain.state.state import ChangeApproval, PlanApproval, Question, State, Streak
from common.domain.state.task_table import TaskRow


def resume(state: State, resumed: Resumed) -> bool:
    if state.ended:
        return False
    state.halt = state.stopped = state.shortfall = None
    state.streak = Streak()
    state.ledger.outages.clear()
    state.lessons = list(resumed.lessons)
    state.seconds_elsewhere = max(state.seconds_elsewhere, resumed.campaign_seconds - state.elapsed)
    if resumed.pilot != state.pilot_size:
        state.pilot_size, state.pilot = resumed.pilot, None
        if resumed.pilot:
            _withdraw_unbegun(state)
    asking = {wait.job for wait in state.waits.values() if isinstance(wait, Question)}
    stranded = state.jobs.open() if resumed.alone else list(state.jobs.parked.values())
    # Half-done jobs go first, so that what has been paid for is finished first.
    for job_row in sorted(stranded, key=lambda p: p.id not in state.ledger.by_job):
        if job_row.id not in asking:
            state.jobs.take_back(job_row, "queued")
    return True


def _withdraw_unbegun(state: State) -> None:
    """Every task that can start is published at once, which would leave a pilot no choice."""
    for job_row in state.jobs.open():
        row = state.task_row_of(job_row)
        if row and isinstance(job_row.job, WorkJob) and row.attempts == 1 and not job_row.epoch:
            withdraw(state, row)
            row.attempts = row.tries_on_rung = 0
            state.tasks.move(row, Ready())


def edit(state: State, run_spec: RunSpec) -> bool:
    def gate(of: RunSpec) -> object:
        return format_1.gate_of(of) if state.format == 1 else of.gate

    def searching(of: RunSpec) -> object:
        return of.mission.judge.retest, of.mission.budget.command_time

    # Only `BaseMoved` changes the base, and only the initializer the scaffold.
    source = replace(state.run_spec.source, carry=run_spec.source.carry)
    run_spec = replace(run_spec, source=source, scaffold=state.run_spec.scaffold)
    if gate(run_spec) != gate(state.run_spec):
        state.gate_version += 1
        withdraw_gate(state)
    elif state.merging.search and searching(run_spec) != searching(state.run_spec):
        withdraw_search(state)
    if run_spec.mission.budget != state.mission.budget:
        state.warned.clear()
    if run_spec.listed != state.run_spec.listed:
        _reword(state, run_spec.listed)
    if state.stopped and state.stopped.kind == "pilot":
        # Another pilot is wanted for the edited mission, and takes a new sample.
        state.pilot = None
    if state.format == 1 or _but_for_budgets(run_spec) != _but_for_budgets(state.run_spec):
        _forget_audit(state)
    state.run_spec = run_spec
    state.version += 1
    return True


def _but_for_budgets(run_spec: RunSpec) -> RunSpec:
    budget = Budget(command_time=run_spec.mission.budget.command_time)
    return replace(run_spec, mission=replace(run_spec.mission, budget=budget), pool=None)


def _reword(state: State, listed: tuple[Task, ...]) -> None:
    """Tasks that have not been delivered take the words and the check that their file has now."""
    by_id = {task.id: task for task in listed}
    for row in state.tasks.rows.values():
        if (task := by_id.get(row.lineage()[-1].id)) and row.label not in DELIVERED:
            title = row.task.title if row.parent else task.title
            row.task = replace(row.task.worded_as(task), title=title)


def retry(state: State, tasks: tuple[str, ...]) -> bool:
    """With no tasks, reopen a run that ended short of its goal, to check or plan again."""
    if not tasks and state.ended and state.ended.status in ("incomplete", "cancelled"):
        gained = state.iteration.gained
        _reopen_run(state, [], same_head=True)
        state.iteration.gained = gained
        return True
    known = (state.tasks.rows[task] for task in tasks if task in state.tasks.rows)
    rows = [row for row in known if row.label in UNFINISHED]
    # A task that was cancelled or blocked has not failed, and goes on from where it was.
    failed = [r for r in rows if r.label == "failed" or r.was_dropped or state.format == 1]
    # A change that the judge's model declined to review is reviewed again, and not made again.
    unjudged = [r for r in failed if isinstance(r.phase, Ended) and r.phase.cause == "no_verdict"]
    _start_over([row for row in failed if row not in unjudged])
    for row in unjudged:
        row.kept = Worked(row.change) if row.change else None
    if rows:
        _reopen_run(state, rows)
    return bool(rows)


def roll_back(state: State, order: RolledBack) -> bool:
    heads = [landing.head for landing in state.landings]
    if order.head not in heads[:-1]:
        return False
    if not order.lost:
        state.rewrites.replaced.append(Change(state.base, state.head))
    kept = heads.index(order.head) + 1
    gone = {*heads[kept:], *state.merging.draft.heads}
    stacked = dict.fromkeys(together.unstack(state))
    del state.landings[kept:]
    state.rewrites.former_heads.update(gone)
    withdraw_gate(state)

    def is_undone(row: TaskRow) -> bool:
        if state.format == 1:
            return row in stacked or format_1.is_built_on(state, row, gone)
        if row.label in DELIVERED:
            return row.delivered_at in gone
        # A change can be put on another head. The finding that none was needed cannot.
        idle = row.change and row.change.empty and row.change.base in gone
        return bool(idle) and not isinstance(row.phase, Ended)

    undone = [row for row in state.tasks.rows.values() if is_undone(row)]
    for row in stacked:
        interrupt(state, row)
    intact = [row for row in undone if order.lost and row.change and not row.change.empty]
    _start_over([row for row in undone if row not in intact])
    for row in intact:
        assert row.change
        row.kept = Queued(row.change, state.elapsed)
    _reopen_run(state, list(dict.fromkeys((*undone, *stacked))))
    state.rewrites.rebase = None
    rebase.resume(state, state.rewrites.last_rebase if order.in_rebase else None)
    return True


def move_base(state: State, source: Source) -> bool:
    """To the base that the run is on, it calls off a move to another."""
    stays = source.base == state.base
    if not state.landings or (stays and (state.format == 1 or not state.rewrites.next_source)):
        return False
    state.rewrites.next_source = None if stays else source
    withdraw_gate(state)
    if not stays:
        _reopen_run(state, [])
    return True


def take_up(state: State, row: TaskRow) -> None:
    """Go on with the job, or the wait for approval, that an order interrupted."""
    interrupted = row.phase
    assert isinstance(interrupted, Interrupted)
    state.tasks.move(row, interrupted.was)
    if isinstance(interrupted.was, Busy):
        state.jobs.take_back(state.jobs.all[interrupted.was.job], "queued")
    else:
        state.waits[row.id] = ChangeApproval(state.now, interrupted.guarded)


def wait_id(state: State, subject: str) -> str | None:
    """Tells a subject's wait from its earlier and later ones. Events store it, so it is format."""
    # Only a plan's `since` is the scheduler's own. The others depend on when a reader folded them.
    match wait := state.waits.get(subject):
        case PlanApproval():
            return f"{wait.since:.6f}"
        case ChangeApproval():
            return state.tasks.rows[subject].jobs[-1]
        case Question():
            return f"{wait.job} {wait.key}"
        case None:
            return None


def _is_stale(state: State, word: Ruled | Answered) -> bool:
    return word.wait not in (None, wait_id(state, word.subject))


def rule(state: State, ruled: Ruled) -> bool:
    if _is_stale(state, ruled):
        return False
    reason = "not approved" + (f": {ruled.reason}" if ruled.reason else "")
    match state.waits.get(ruled.subject):
        case PlanApproval(tasks=tasks):
            rows = [state.tasks.rows[task] for task in tasks]
            if ruled.approved:
                for row in rows:
                    row.approved = True
                    state.tasks.offer(row)
            else:
                unended = [row for row in rows if not isinstance(row.phase, Ended)]
                state.tasks.cancel(unended, f"the plan was {reason}")
                state.iteration.sent_back = bool(ruled.reason) and not ruled.by_default
        case ChangeApproval():
            row = state.tasks.rows[ruled.subject]
            assert isinstance(row.phase, Unapproved)
            if ruled.approved:
                row.verified += ("person",)
                state.tasks.move(row, Queued(row.phase.change, state.elapsed))
            else:
                reject(state, row, Rejection("denied", f"the change was {reason}"))
        case Question() | None:
            return False
    _stop_waiting(state, ruled.subject)
    return True


def answer(state: State, answered: Answered) -> bool:
    question = state.waits.get(answered.subject)
    if not isinstance(question, Question) or _is_stale(state, answered):
        return False
    job_row = state.jobs.all[question.job]
    job_row.answers[question.key] = answered.text
    _stop_waiting(state, answered.subject)
    # A run that stays stopped has no scheduler to serve a holder. Resuming it queues the job.
    if state.going:
        state.jobs.take_back(job_row, "queued")
    return True


def _stop_waiting(state: State, subject: str) -> None:
    del state.waits[subject]
    if state.stopped and state.stopped.kind == "person":
        state.stopped = None


def _start_over(rows: list[TaskRow]) -> None:
    for row in rows:
        row.rung = row.tries_on_rung = row.retries = 0
        row.narrowed, row.change, row.kept = False, None, None


def _reopen_run(state: State, rows: list[TaskRow], *, same_head: bool = False) -> None:
    iteration, ended = state.iteration, state.ended
    # Without the rest of a rebase, the branch would lose what those tasks had landed.
    if state.format > 1:
        rows = list(dict.fromkeys((*rows, *rebase.cut_short(state))))
    if rows:
        reopen(state, rows)
        together.drop_stale_repairs(state, rows)
    was_cancelled = bool(ended and ended.status == "cancelled" and state.format > 1)
    if ended and not was_cancelled:
        iteration.gained = 0
    state.ended = iteration.cut = None
    state.streak = Streak()
    state.ledger.outages.clear()
    if job := iteration.interrupted:
        job_row, iteration.interrupted = state.jobs.all[job], None
        state.jobs.take_back(job_row, "queued")
        if isinstance(job_row.job, AuditJob):
            iteration.audit_job = job
        else:
            iteration.plan_job = job
    if rows or state.rewrites.next_source or not (was_cancelled and same_head):
        _forget_audit(state)


def _forget_audit(state: State) -> None:
    iteration = state.iteration
    if state.ended and (state.ended.status != "cancelled" or state.format == 1):
        return
    if job := iteration.audit_job:
        state.jobs.take_back(state.jobs.all[job], "closed")
    if (job := iteration.interrupted) and isinstance(state.jobs.all[job].job, AuditJob):
        iteration.interrupted = None
    iteration.audit_job = iteration.audit = None
