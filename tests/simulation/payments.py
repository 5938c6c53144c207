"""Holds a run to this: what is finished or paid for is done again only for a reason of its own."""

from common.domain.protocol import events as e
from common.domain.protocol.jobs import Attempted, AuditJob, JudgeJob, PlanJob, WorkJob
from common.domain.state.phases import DELIVERED
from common.domain.state.state import State
from tests.simulation.kernel import require


class Payments:
    def __init__(self, world) -> None:
        self._world = world
        # The job that has something to show for each piece of work, and its task's setbacks then.
        self._done: dict[tuple, tuple[str, int]] = {}
        self._delivered: set[str] = set()
        self._run_spec = None

    def hear(self, state: State, event: e.Event) -> None:
        match event:
            case e.JobIssued(job):
                self._check(state, job)
            case e.CallSettled(ending="answered"):
                job_row = state.jobs.all[event.call.partition(".")[0]]
                if job_row.status != "closed":
                    self._note(state, job_row.job)
            case e.JobFinished():
                self._finished(state, state.jobs.all[event.job].job, event.result)
            case e.PassAccepted():
                result = state.jobs.all[event.job].result
                self._forget(result.conflicts)
                self._delivered.update(task for task, _ in result.commits)
            case e.Dropped(tasks):
                self._forget(tasks)
            case e.RolledBack():
                self._forget(self._delivered - self._still_delivered(state))
            case e.BundlesLost():
                self._forget(event.tasks)
            case e.TaskRejected() | e.TaskEnded():
                self._forget([event.task])
        if isinstance(event, e.PassAccepted | e.RolledBack):
            self._delivered = self._still_delivered(state)
        if self._changes_what_is_audited(state, event):
            self._done.pop(("audit",), None)
        self._run_spec = state.run_spec

    def _changes_what_is_audited(self, state: State, event: e.Event) -> bool:
        match event:
            case e.MissionEdited():
                mission = self._run_spec.mission
                return (mission.judge, mission.worker) != (
                    state.mission.judge,
                    state.mission.worker,
                )
            case e.RetryRequested():
                return bool(event.tasks)
        return isinstance(event, e.RolledBack | e.Dropped | e.BaseMoved)

    def _finished(self, state: State, job, result) -> None:
        # That nothing needs changing holds only for the head on which it was found.
        judged = isinstance(job, JudgeJob) and not getattr(result, "unreviewed", False)
        if (isinstance(result, Attempted) and not result.change.empty) or judged:
            self._note(state, job)
        else:
            self._done.pop(_piece(job), None)

    def _note(self, state: State, job) -> None:
        if piece := _piece(job):
            self._done[piece] = job.id, _setbacks(state, job)

    def _check(self, state: State, job) -> None:
        if earlier := self._done.pop(_piece(job), None):
            refused = _setbacks(state, job) > earlier[1]
            require(refused, "repaid", f"{job.id} does again what {earlier[0]} did")

    def _forget(self, tasks) -> None:
        for task in tasks:
            for kind in ("work", "plan"):
                self._done.pop((kind, task), None)

    @staticmethod
    def _still_delivered(state: State) -> set[str]:
        return {row.id for row in state.tasks.rows.values() if row.label in DELIVERED}


def _piece(job) -> tuple | None:
    match job:
        case WorkJob():
            return "work", job.task.id
        case JudgeJob():
            return None if job.change.empty else ("judge", job.change.commit)
        case PlanJob():
            return "plan", job.task and job.task.id
        case AuditJob():
            return ("audit",)
    return None


def _setbacks(state: State, job) -> int:
    task = getattr(job, "task", None)
    return len(state.tasks.rows[task.id].setbacks) if task else 0
