"""When a run turns to a person, and what it does when nobody comes."""

from common.base.text import some
from common.domain.protocol import events as e
from common.domain.state.budget import span
from common.domain.state.state import Question, State
from common.domain.state.task_table import PLAN

NOBODY_ANSWERED = "nobody answered within"


def propose_plan(state: State, now: float) -> e.Event | None:
    """A plan is put to a person whole, once every planner that can start has answered."""
    if not state.unproposed or PLAN in state.waits or state.jobs.active["plan"]:
        return None
    if not state.sound or state.tasks.makers_ready:
        return None
    return e.PlanProposed()


def apply_defaults(state: State, now: float) -> e.Event | None:
    limit = state.mission.budget.human_wait
    if not limit or not state.waits:
        return None
    subject, oldest = next(iter(state.waits.items()))
    if now - oldest.since < span(limit):
        return None
    if isinstance(oldest, Question):
        return e.Answered(subject, oldest.default, by_default=True)
    return e.Ruled(subject, approved=False, reason=f"{NOBODY_ANSWERED} {limit}", by_default=True)


def stop_or_wait(state: State) -> e.Event | None:
    """Only a person can move the run on. It stays up just if there is a deadline to wait for."""
    if state.mission.budget.human_wait:
        return None
    return e.RunStopped(e.Halt("person", f"waiting for a person: {some(list(state.waits))}"))
