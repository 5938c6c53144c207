"""Events as lines of plain words: the progress of `run`, and the output of `logs`."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from common.base.text import count, megabytes, one_line, some
from common.domain.mission.task import Task
from common.domain.protocol import events as e
from common.domain.protocol import jobs as j
from common.domain.state.merging import WHOLE
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from nightcrew.views.text import estimate, gating
from nightcrew.views.text.planned import amendments, family_commands

# Detail appears only in `logs`. A decision is part of the record that `export` gives.
Weight = Literal["detail", "progress", "decision"]


class Line(NamedTuple):
    text: str
    weight: Weight = "progress"
    task: str | None = None

    def __str__(self) -> str:
        return one_line(f"{self.task}: {self.text}" if self.task else self.text, 600)


def narrate(state: State, event: e.Event) -> Iterator[Line]:
    """`state` is as the event left it."""
    match event:
        case e.RunStarted():
            yield Line(f"run {state.mission.name} starts from {state.base[:10]}", "decision")
        case e.Resumed() if state.iteration.number:
            yield Line("the run resumes")
        case e.MissionEdited(changes=changes):
            for change in changes:
                yield Line(f"mission version {state.version} changes {change}", "decision")
        case e.PauseRequested() | e.CancelRequested():
            verb = "pause" if isinstance(event, e.PauseRequested) else "cancel"
            yield Line(f"a person asked to {verb} the run", "decision")
        case e.RetryRequested(tasks):
            yield Line(f"a person reopened {some(tasks) or 'the run'}", "decision")
        case e.RolledBack(head, lost=True):
            yield Line(f"the heads after {head[:10]} are lost, and are gated again", "decision")
        case e.RolledBack(head):
            yield Line(f"a person rolled the branch back to {head[:10]}", "decision")
        case e.Dropped(tasks):
            yield Line(f"a person dropped {some(tasks)} from the branch", "decision")
        case e.BaseMoved(source):
            yield Line(f"a person moved the base to {source.base[:10]}", "decision")
        case e.Ruled(subject, approved, reason):
            ruling = "approved" if approved else "not approved"
            yield Line(f"{ruling}: {reason}" if reason else ruling, "decision", subject)
        case e.QuestionAsked():
            subject = _task(state, event.job) or event.job
            yield Line(f"asks a person: {event.question}", "decision", subject)
        case e.Answered(subject, text, by_default):
            how = "nobody answered, so the default applies" if by_default else "answered"
            yield Line(f"{how}: {text}", "decision", subject)
        case e.Marked(task, _, good, reason, planted):
            what = "its change with a planted fault" if planted else "its change"
            word = {True: "good", False: "bad", None: "neither good nor bad"}[good]
            yield Line(
                f"a person marked {what} {word}" + f": {reason}" * bool(reason), "decision", task
            )
        case e.PlanProposed():
            yield Line("the plan waits for approval: nightcrew approve plan", "decision")
        case e.PilotChosen(tasks):
            yield Line(f"the pilot is {some(tasks, 10)}", "decision")
        case e.IterationStarted(number):
            yield Line(f"iteration {number} starts", "decision" if number > 1 else "detail")
        case e.JobClaimed():
            job_row = state.jobs.all[event.job]
            verb = "takes" if job_row.epoch == 1 else "takes over"
            text = f"{event.holder} {verb} {event.job}: {doing(state, job_row.job)}"
            yield Line(text, "detail", j.task_of(job_row.job))
        case e.JobFinished():
            yield from _new_reviewer(state, event.job)
            yield from _result(state, state.jobs.all[event.job].job, event.result)
        case e.JobReturned(trouble=trouble):
            text = f"{event.job} is handed back" + (f": {trouble}" if trouble else "")
            yield Line(text, "progress" if trouble else "detail", _task(state, event.job))
        case e.Downloading(holder, done, size):
            yield Line(f"{holder} is downloading: {megabytes(done, size)}")
        case e.RecordsLost(of_queues=True):
            yield Line("the queues have lost jobs, which are posted again")
        case e.RecordsLost() | e.BundlesLost():
            yield Line(state.losses[-1], "decision")
        case e.TaskResumed(task):
            yield Line("goes on from where it was interrupted", "detail", task)
        case e.HolderLost(holder):
            yield Line(f"{holder} has died", "detail")
        case e.CallSettled() if event.ending != "answered":
            yield Line(f"a model call failed: {event.reason}")
        case e.TaskRejected(task, rejection):
            yield Line(f"refused ({rejection.cause}): {rejection.reason}", task=task)
        case e.PassAccepted():
            passed = state.jobs.all[event.job]
            assert isinstance(passed.job, j.GateJob)
            assert isinstance(passed.result, j.Gated)
            yield from _accepted(state, passed.job, passed.result)
        case e.GatesCancelled(jobs):
            if begun := [job for job in jobs if state.jobs.all[job].epoch]:
                yield Line(f"no longer needed at the gate: {some(begun)}", "detail")
        case e.HeadRefused() if state.halt:
            yield Line(f"nothing new will start: {_headline(state.halt)}")
        case e.SearchEnded(blamed):
            for blame in blamed:
                refused = None if blame.task == WHOLE else blame.task
                text = f"refused (gate): {blame.rejection.reason}"
                yield Line(text if refused else f"the whole is {text}", task=refused)
        case e.RepairAdded(rung=rung):
            yield Line(
                f"{worker_of(state, event.task, rung)} gets the whole change to repair", "decision"
            )
        case e.DraftAbandoned(reason):
            yield Line(f"nothing lands: {reason}", "decision")
        case e.TaskRetried(task, rung):
            yield Line(
                f"goes back to {worker_of(state, state.tasks.rows[task].task, rung)}", task=task
            )
        case e.FeaturesReopened(tasks):
            for row in (state.tasks.rows[task] for task in tasks):
                text = f"its check no longer passes, so it reopens as {row.reopened_as[-1].id}"
                yield Line(text, "decision", row.id)
        case e.TaskSplit(task):
            yield _split(state.tasks.rows[task])
        case e.TaskEnded(task, outcome, reason):
            title = state.tasks.rows[task].task.title
            yield Line(f"{outcome}, {title}: {reason}", "decision", task)
        case e.BudgetWarned(key):
            yield Line(f"80% of budget.{key} is used: {estimate.spending(state)}", "decision")
            yield Line(f"{estimate.progress(state)} {estimate.cost_to_finish(state)}")
        case e.RunHalted(halt):
            yield Line(f"nothing new will start: {halt.reason}")
        case e.RunStopped(halt):
            yield Line(f"the run stops ({halt.kind}): {_headline(halt)}", "decision")
        case e.RunEnded(status, reason):
            yield Line(f"the run ends ({status})" + (f": {reason}" if reason else ""), "detail")
        case _:
            pass


def doing(state: State, job: j.Job) -> str:
    match job:
        case j.PlanJob():
            return (
                f"planning {job.task.title}" if job.task else f"planning iteration {job.iteration}"
            )
        case j.WorkJob():
            by = (
                "the initializer"
                if job.task.kind == "skeleton"
                else worker_of(state, job.task, job.rung)
            )
            return f"{job.task.title}, attempt {job.attempt} by {by}"
        case j.JudgeJob():
            return f"judging {job.task.title}"
        case j.GateJob():
            return gating.doing(state, job)
        case j.FindingsJob():
            return f"counting the findings that {count(len(job.changes), 'change')} leave"
        case j.AuditJob():
            return "checking the goal"
        case j.ShadowJob():
            return f"a second opinion on {job.task.title}"


def _new_reviewer(state: State, job: str) -> Iterator[Line]:
    """Whoever swapped it: the mission, a fleet's operator, or `fallback`."""
    reviewers = state.statistics.reviewers
    if len(reviewers) > 1 and job == next(reversed(reviewers.values())):
        *earlier, model = reviewers
        yield Line(f"{model} now reviews changes, after {some(earlier)}", "decision")


def _headline(halt: e.Halt) -> str:
    """Without the output that may follow it."""
    return halt.reason.partition("\n")[0]


def _result(state: State, job: j.Job, result: j.Result) -> Iterator[Line]:
    task = j.task_of(job)
    match result:
        case j.Shadowed():
            assert isinstance(job, j.ShadowJob)
            yield _second_opinion(state, job, result)
        case j.Planned() if task and state.tasks.rows[task].parts:
            yield _split(state.tasks.rows[task])
        case j.Planned(tasks, remark):
            text = f"planned {count(len(tasks), 'task')}" + (f"; {remark}" if remark else "")
            yield Line(text, "decision", task)
            yield from (Line(text, "decision") for text in family_commands(tasks))
        case j.Attempted(change):
            if result.amended:
                yield from (
                    Line(f"{k.lower()}: {v}", "decision", task)
                    for k, v in amendments(result.amended).items()
                )
            yield Line("changed nothing" if change.empty else "made a change", "detail", task)
        case j.Accept(unreviewed=True):
            yield Line("waits for the gate, before a review is paid for", "detail", task)
        case j.Accept(guarded=guarded) if guarded:
            yield Line(f"waits for approval to change {some(guarded)}", "decision", task)
        case j.Accept() if isinstance(job, j.JudgeJob) and job.change.empty:
            yield Line(f"skipped, {job.task.title}: nothing needed changing", task=task)
        case j.Accept():
            yield Line("accepted by the judge, and waits for the gate", "detail", task)
        case j.Retry(rejection) | j.Failed(rejection):
            text = f"refused ({rejection.cause}): {rejection.reason}"
            yield Line(text, "progress" if task else "detail", task)
        case j.EndIteration(reason):
            yield Line(f"the judge ends the iteration: {reason}", "decision", task)
        case j.Gated():
            assert isinstance(job, j.GateJob)
            yield from _gated(state, job, result)
        case j.Counted(refused):
            for name, why in refused.items():
                yield Line(f"refused ({why.cause}): {why.reason}", task=name)
        case j.Audited(unmet, verdict):
            if state.mission.has_goal_test:
                met = "done_when is met" if state.mission.done_when else "no finding is left"
                yield Line(unmet.reason if unmet else met, "decision")
            if verdict:
                yield Line(f"the judge on the goal: {opinion(verdict)}", "decision")


def _second_opinion(state: State, job: j.ShadowJob, result: j.Shadowed) -> Line:
    if not result.verdict:
        return Line(f"the shadow judge gives no opinion: {result.reason}", "detail", job.task.id)
    verdict, real = result.verdict, state.jobs.all[job.judged].result
    accepts = isinstance(verdict, j.Accept)
    text = f"the shadow judge would {'accept' if accepts else 'refuse'}: {j.reason_of(verdict)}"
    return Line(
        text, "detail" if accepts == isinstance(real, j.Accept) else "progress", job.task.id
    )


def opinion(verdict: j.Verdict) -> str:
    """An audit's verdict."""
    match verdict:
        case j.Accept():
            return f"reached ({verdict.reason})"
        case j.Retry():
            return f"not reached ({verdict.rejection.reason})"
        case j.EndIteration():
            return f"drifting ({verdict.reason})"


def _gated(state: State, job: j.GateJob, result: j.Gated) -> Iterator[Line]:
    if result.seconds is not None:
        yield Line(gating.outcome(job, result), "detail" if job.tests else "progress")
    # In format 1 a pass was all that it took to land.
    if result.passed and state.format == 1:
        yield from _accepted(state, job, result)


def _accepted(state: State, job: j.GateJob, result: j.Gated) -> Iterator[Line]:
    rows = state.tasks.rows
    reviewed_next = [rows[t] for t, _ in result.commits if t in rows and not rows[t].commit]
    if job.purpose == "stack":
        yield from (Line("waits for the whole", "detail", task) for task, _ in result.commits)
    elif reviewed_next:
        yield from (Line("goes to the reviewer", "detail", row.id) for row in reviewed_next)
        return
    elif result.commits:
        for row in (rows[task] for task in state.landings[-1].tasks):
            # Signing and squashing give it another id.
            name = "" if state.mission.commit.rewrites else f" as {(row.commit or '')[:10]}"
            yield Line(f"landed{name}, {row.task.title}", task=row.id)
    for task in result.redundant:
        if task in rows and rows[task].label == "skipped":
            yield Line("skipped: its change was there already", task=task)
    for task in result.conflicts:
        yield Line("no longer fits the head, and is done again there", task=task)


def _split(row: TaskRow) -> Line:
    return Line(f"is replaced by {some([part.id for part in row.parts])}", "decision", row.id)


def _task(state: State, job: str) -> str | None:
    return j.task_of(state.jobs.all[job].job)


def worker_of(state: State, task: Task, rung: int) -> str:
    command = "the planner's command" if task.command and not rung else "the command"
    step = state.run_spec.rung(task, rung)
    return step.model or (f"{command}, via {step.via}" if step.via else command)
