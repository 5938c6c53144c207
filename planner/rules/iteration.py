"""How an iteration opens, and whether its end is the end of the run."""

from common.base.text import count, some
from common.domain.mission.task import Task
from common.domain.protocol import events as e
from common.domain.protocol.jobs import (
    NO_VERDICT,
    Accept,
    Audited,
    AuditJob,
    EndIteration,
    PlanJob,
    Retry,
)
from common.domain.state.phases import DELIVERED, UNFINISHED
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from planner.rules import notes, rechecks

SKELETON = Task("skeleton", "Set up the project's skeleton", kind="skeleton")


def plan(state: State, now: float) -> e.Event | None:
    iteration, planner = state.iteration, state.mission.planner
    if not iteration.number:
        return e.IterationStarted(1, (SKELETON,) if planner.initialize else ())
    if iteration.planned or iteration.plan_job or state.halt:
        return None
    # Finding paths is free and runs beside the first gate. A model waits for that gate to pass.
    if planner.model and not state.sound:
        return None
    job = state.jobs.next_id()
    if planner.model:
        account = notes.for_iteration(state)
        return e.JobIssued(PlanJob(job, iteration.number, None, planner.depth > 0, account))
    # A file that was put right can have findings again, through a change to another file.
    again = (*DELIVERED, "split") if planner.findings else ()
    rows = (row for row in state.tasks.rows.values() if row.label not in again)
    covered = {path for row in rows for path in row.task.paths}
    return e.JobIssued(PlanJob(job, iteration.number, covered=tuple(sorted(covered))))


def close(state: State) -> e.Event:
    """Every task has ended. Check the goal, then end the run or plan again."""
    iteration, mission = state.iteration, state.mission
    # A planner's word that there is nothing to do needs checking as much as a change does.
    claimed = state.head != state.base or bool(mission.planner.model)
    review = bool(mission.judge.model) and claimed and not (iteration.cut or iteration.sent_back)
    if iteration.audit is None and (
        (due := rechecks.due(state)) or mission.has_goal_test or review
    ):
        account = notes.for_audit(state) if review else ""
        job = AuditJob(state.jobs.next_id(), iteration.number, review, account, due)
        return e.JobIssued(job)

    audit = iteration.audit or Audited()
    if reopened := rechecks.reopen(state):
        return reopened
    missing = _what_is_missing(state, audit)
    if missing is None:
        return e.RunEnded("succeeded", _if_nothing_changed(state))
    output = audit.unmet.output if audit.unmet else ""
    if isinstance(audit.verdict, EndIteration) or not _could_plan_more(state, audit):
        return e.RunEnded("incomplete", missing, output)
    if not _deserves_another_plan(state, audit):
        return e.RunEnded(
            "incomplete", f"{missing}; iteration {iteration.number} gained nothing", output
        )
    if iteration.number >= mission.budget.iterations:
        reason = f"budget.iterations ({mission.budget.iterations}) is used up; {missing}"
        return e.RunStopped(e.Halt("budget", reason))
    return e.IterationStarted(iteration.number + 1)


def _if_nothing_changed(state: State) -> str | None:
    if state.head != state.base:
        return None
    if not state.tasks.rows:
        return f"nothing changed: {state.iteration.remark or 'there are no tasks'}"
    return f"nothing changed: none of its {count(len(state.tasks.rows), 'task')} made a commit"


def _what_is_missing(state: State, audit: Audited) -> str | None:
    if state.mission.has_goal_test and not audit.unmet and state.landings:
        return None
    reasons = [audit.unmet.reason] if audit.unmet else []
    if state.iteration.cut:
        reasons.append(f"the judge ended the iteration: {state.iteration.cut}")
    if left := unfinished(state):
        reasons.append(f"{count(len(left), 'task')} did not land")
    if broken := [row.id for row in rechecks.broken_features(state)]:
        reasons.append(f"{count(len(broken), 'feature')} landed and then broke: {some(broken)}")
    match audit.verdict:
        case EndIteration(reason):
            reasons.append(f"the judge found the work drifting: {reason}")
        case Retry(rejection) if rejection.reason.startswith(NO_VERDICT):
            reasons.append(f"on the goal, {rejection.reason}")
        case Retry(rejection):
            reasons.append(f"the judge found the goal not reached: {rejection.reason}")
        case Accept() | None:
            pass
    return "; ".join(reasons) or None


def unfinished(state: State) -> list[TaskRow]:
    return [row for row in state.standing() if row.label in UNFINISHED]


def _deserves_another_plan(state: State, audit: Audited) -> bool:
    """An iteration that gained nothing gets one more, if the judge has said what is wrong."""
    iteration, before = state.iteration, state.past_iterations[-1:]
    advised = bool(state.mission.planner.model) and (
        isinstance(audit.verdict, Retry) or iteration.cut
    )
    first = all(one.gained or one.sent_back for one in before)
    gained = iteration.gained and not _same_findings_again(state, audit)
    return bool(gained or iteration.sent_back or (advised and first))


def _same_findings_again(state: State, audit: Audited) -> bool:
    """Changes can pass a check of the user's own, and leave their files' findings as they were."""
    earlier = state.past_iterations[-1].audit if state.past_iterations else None
    if not (audit.findings and earlier and earlier.findings == audit.findings):
        return False
    number, rows = state.iteration.number, state.tasks.rows.values()
    before, now = (
        {path for row in rows if row.iteration == n for path in row.task.paths}
        for n in (number - 1, number)
    )
    return now <= before


def _could_plan_more(state: State, audit: Audited) -> bool:
    """A model can learn from what happened. A search can only turn up paths that are new."""
    planner = state.mission.planner
    if planner.model:
        # It would plan again what a person has just taken off the branch.
        if any(row.was_dropped for row in state.tasks.rows.values()):
            return False
        # A feature list is a contract: no later plan makes up for a feature that does not pass.
        return not (planner.initialize and unfinished(state))
    return bool(planner.searches and audit.unmet and not state.iteration.cut)
