"""Holds a run to what each order says, and the branch to losing nothing unasked."""

from common.domain.protocol import events as e
from common.domain.protocol.jobs import PlanJob, WorkJob
from common.domain.state.phases import UNFINISHED, Ended
from common.domain.state.state import State
from tests.simulation.kernel import require


class Orders:
    def __init__(self, world) -> None:
        self._world = world
        self._head: str | None = None
        self._budget = None
        self._paused = False
        # The base that a rebase has asked for, until the gate refuses it.
        self._base: str | None = None

    def hear(self, state: State, event: e.Event) -> None:
        self._check_branch(state, event)
        if isinstance(event, e.RunStarted | e.MissionEdited):
            self._budget = event.run_spec.mission.budget
        require(state.mission.budget == self._budget, "order", "a ceiling has moved")
        match event:
            case e.PauseRequested():
                self._paused = state.halt.kind == "pause"
            case e.Resumed() | e.RunEnded():
                self._paused = False
            case e.JobIssued(job=WorkJob() | PlanJob()) | e.TaskResumed():
                require(not self._paused, "order", "work starts in a pause")
            case e.CancelRequested():
                self._paused = False
                require(state.ended and not state.jobs.open(), "order", "a cancelled run goes on")
            case e.RetryRequested(tasks):
                rows = (state.tasks.rows[task] for task in tasks)
                left = [c.id for c in rows if c.label in ("failed", "cancelled")]
                require(not (left or state.ended), "order", f"{left} are not reopened")
            case e.RolledBack(head):
                require(state.branch_head == head, "order", "the rollback is not on the branch")
            case e.BaseMoved(source):
                self._base = source.base
            case e.HeadRefused():
                self._base = None
        if isinstance(event, e.RunEnded) and event.status == "succeeded":
            require(self._base in (None, state.base), "order", "the run is on another base")
            require(state.branch_head == state.head, "order", "the result is not on the branch")

    def _check_branch(self, state: State, event: e.Event) -> None:
        if not state.landings or state.branch_head == self._head:
            return
        before, self._head = self._head, state.branch_head
        if before is None or before in state.branch_heads:
            return
        require(before in state.rewrites.former_heads, "lost", "the branch goes back unasked")
        if not isinstance(event, e.RolledBack):
            tasks_on = self._world.repository.tasks_on
            for task in set(tasks_on(before)).difference(tasks_on(self._head)):
                for leaf in state.tasks.rows[task].leaves():
                    by_an_order = leaf.label in UNFINISHED and state.ended
                    # A task that failed on the new base may have been reopened since.
                    settled = isinstance(leaf.phase, Ended) or leaf.setbacks or leaf.early
                    require(settled and not by_an_order, "lost", f"the branch has lost {task}")
