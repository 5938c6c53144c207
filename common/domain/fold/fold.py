"""`apply`: what each event does to a run's state."""

import hashlib

from common.domain.fold import (
    dropping,
    format_1,
    gating,
    landing,
    losses,
    rebase,
    steering,
    together,
)
from common.domain.fold.results import end_run, extend_streak, reject, reopen_features, take_result
from common.domain.fold.withdrawing import cancel_gates, withdraw
from common.domain.mission.task import KINDS
from common.domain.protocol import events as e
from common.domain.protocol.jobs import (
    AuditJob,
    FindingsJob,
    Gated,
    GateJob,
    Job,
    JudgeJob,
    PlanJob,
    ShadowJob,
    WorkJob,
)
from common.domain.state.ledger import Spend
from common.domain.state.phases import Again, Busy, Ended
from common.domain.state.state import DeliveredCommit, Iteration, PlanApproval, Question, State
from common.domain.state.task_table import PLAN

# Neither a claim nor a failed call is here: a run can repeat those for ever and get nowhere.
_PROGRESS = frozenset(
    {e.JobFinished, e.Downloading}
    | {e.Resumed, e.Ruled, e.Answered, e.RetryRequested, e.RolledBack, e.Dropped, e.BaseMoved}
)


def advance(state: State, now: float) -> None:
    """Move the run's clock to the time of a scheduler's entry."""
    state.elapsed, state.now = state.elapsed_at(now), now


def apply(state: State, event: e.Event) -> bool:
    """Fold one event into `state`. False if it was a duplicate or came too late to matter."""
    applied = _apply(state, event)
    if applied and type(event) in _PROGRESS:
        state.progressed = state.now
    rebase.settle(state)
    return applied


def _apply(state: State, event: e.Event) -> bool:
    job_table, task_table = state.jobs, state.tasks
    match event:
        case e.RunStarted():
            return False
        case e.MissionEdited():
            return steering.edit(state, event.run_spec)
        case e.Resumed():
            return steering.resume(state, event)
        case e.RetryRequested():
            return steering.retry(state, event.tasks)
        case e.RolledBack():
            return steering.roll_back(state, event)
        case e.Dropped():
            return dropping.drop(state, event.tasks)
        case e.BaseMoved():
            return steering.move_base(state, event.source)
        case e.Ruled():
            return steering.rule(state, event)
        case e.Answered():
            return steering.answer(state, event)
        case e.Rewritten(commits):
            if commits[0][0] in state.delivered:
                return False
            for gated, text in commits:
                name = hashlib.sha1(b"commit %d\0%s" % (len(text), text)).hexdigest()
                state.delivered[gated] = DeliveredCommit(name, text)
        case e.Marked():
            state.marks[event.commit, event.planted] = event
        case e.PauseRequested():
            if not state.going:
                return False
            state.halt = state.halt or e.Halt("pause", "paused on request")
        case e.CancelRequested():
            if state.ended:
                return False
            end_run(state, e.RunEnded("cancelled", "cancelled on request"))

        case e.JobIssued():
            _issue(state, event.job)
        case e.JobClaimed():
            claimed = job_table.all[event.job]
            job_table.claim(claimed, event, state.work_start, state.now)
            if isinstance(claimed.job, WorkJob):
                rung = state.run_spec.rung(claimed.job.task, claimed.job.rung)
                claimed.worker = rung.spends_on or "command"
        case e.JobFinished():
            job_row = job_table.all.get(event.job)
            if job_row is None or job_row.status == "closed":
                return False
            if event.claim not in (None, *job_row.claims):
                return False
            state.downloads.clear()
            take_result(state, job_row, event.result)
            if isinstance(job_row.job, GateJob) and isinstance(event.result, Gated):
                record = format_1.gated if state.format == 1 else gating.record
                record(state, job_row.job, event.result)
        case e.JobReturned():
            job_row = job_table.running.get(event.job)
            if job_row is None:
                return False
            # A holder in trouble takes its ticket off the queue, even from under a later holder.
            if event.epoch < (job_row.ticket_epoch if event.trouble else job_row.epoch):
                return False
            job_table.take_back(job_row, "parked" if event.trouble else "queued")
            state.calls_moved = state.elapsed
            if event.trouble:
                state.halt = state.halt or e.Halt("environment", event.trouble)
        case e.QuestionAsked():
            job_row = job_table.running.get(event.job)
            if job_row is None or event.key in job_row.answers:
                return False
            job_table.take_back(job_row, "parked")
            state.waits[state.subject_of(job_row)] = Question(
                state.now, event.job, event.key, event.question, event.default
            )
        case e.Downloading(holder, done, size):
            state.downloads.pop(holder, None)
            if done < size:
                state.downloads[holder] = done, size
        case e.BundlesLost():
            return losses.bundles_lost(state, event)
        case e.RecordsLost():
            losses.records_lost(state, event)
        case e.HolderLost():
            for job_row in list(job_table.running.values()):
                if job_row.claimed and job_row.claimed.holder == event.holder:
                    job_row.deaths += 1
                    job_table.take_back(job_row, "queued")
        case e.JobsParked():
            for job in event.jobs:
                job_table.take_back(job_table.all[job], "parked")
            state.shortfall = state.shortfall or event.shortfall

        case e.GateAssigned():
            gating.assign(state, event.job)
        case e.GatesCancelled():
            cancel_gates(state, event.jobs)
        case e.PassAccepted():
            return landing.accept(state, event)
        case e.HeadRefused():
            failure = job_table.all[event.job].result
            assert isinstance(failure, Gated)
            landing.refuse_head(state, event.job, failure)
        case e.SearchEnded():
            landing.end_search(state, event.blamed)
        case e.RepairAdded():
            together.add_repair(state, event.task, event.rung)
        case e.DraftAbandoned():
            together.abandon(state, event.reason)

        case e.CallRequested(call):
            job_row = job_table.all[call.job]
            if job_row.call:
                state.ledger.give_up(job_row.call)
            job_row.call = call.id
            job_row.calls.add(call.id)
            state.ledger.waiting[call.id] = call
            state.calls_moved = state.elapsed
        case e.CallGranted():
            state.ledger.grant(event.call, event.extra)
            state.calls_moved = state.elapsed
        case e.CallSettled():
            settled = state.ledger.settle(event, state.now)
            if settled is None:
                return False
            state.calls_moved = state.elapsed
            if event.ending == "answered":
                state.progressed = state.now
            # Its holder outlived a call, even if the provider was down.
            job_table.all[settled.job].deaths = 0
        case e.ToolGranted():
            job_table.all[event.job].tools.add(event.key)
            state.ledger.charge(event.job, Spend(tool_calls=1))

        case e.TaskRejected():
            row = task_table.rows[event.task]
            state.merging.culprits += event.rejection.cause == "gate"
            withdraw(state, row)
            reject(state, row, event.rejection)
        case e.TaskRetried():
            row = task_table.rows[event.task]
            if event.rung != row.rung:
                row.rung, row.tries_on_rung = event.rung, 0
            task_table.move(row, Again())
        case e.TaskResumed():
            steering.take_up(state, task_table.rows[event.task])
        case e.TaskSplit():
            row = task_table.rows[event.task]
            for part in task_table.add(event.parts, row.iteration, row):
                part.rung = row.rung
        case e.FeaturesReopened():
            reopen_features(state, event.tasks)
        case e.TaskEnded():
            row = task_table.rows[event.task]
            task_table.end(row, Ended(event.outcome, event.reason, event.cause))
            # Failures of the environment were counted attempt by attempt.
            counted = event.cause and KINDS[event.cause] == "environment"
            among_good = event.cause == "gate" and state.merging.fruitful
            if event.outcome == "failed" and event.cause and not (counted or among_good):
                extend_streak(state, row.setbacks[-1].rejection)

        case e.SchedulerStarted():
            pass
        case e.FormatRaised():
            if state.format >= event.format:
                return False
            format_1.leave(state)
            state.format = event.format
        case e.IterationStarted():
            if state.iteration.number:
                state.past_iterations.append(state.iteration)
            state.iteration = Iteration(event.number, planned=bool(event.tasks))
            task_table.add(event.tasks, event.number)
        case e.PlanProposed():
            state.waits[PLAN] = PlanApproval(state.now, tuple(state.unproposed))
            state.unproposed.clear()
        case e.PilotChosen():
            state.pilot = event.tasks
        case e.BudgetWarned():
            state.warned.add(event.budget)
        case e.RunHalted():
            state.halt = event.halt
        case e.RunStopped():
            state.halt, state.stopped = None, event.halt
            for job_row in list(job_table.queued.values()):
                job_table.take_back(job_row, "parked")
        case e.RunEnded():
            end_run(state, event)
    return True


def _issue(state: State, job: Job) -> None:
    state.jobs.issue(job)
    match job:
        case GateJob():
            state.merging.unassigned[job.id] = None
        case ShadowJob():
            del state.shadow.due[job.judged]
            state.shadow.open[job.id] = None
        case FindingsJob():
            state.findings.job = job.id
        case AuditJob():
            state.iteration.audit_job = job.id
        case PlanJob() | WorkJob() | JudgeJob():
            if job.task is None:
                state.iteration.plan_job = job.id
                return
            row = state.tasks.rows[job.task.id]
            row.jobs.append(job.id)
            if isinstance(job, WorkJob):
                retried = isinstance(row.phase, Again)
                row.attempts, row.change = job.attempt, None
                row.tries_on_rung += 1
                row.retries += retried
                state.retries += retried
            row.narrowed |= isinstance(job, PlanJob)
            label = {PlanJob: "planning", WorkJob: "working", JudgeJob: "judging"}[type(job)]
            state.tasks.move(row, Busy(job.id, label))
