"""How long finished changes wait for others, so that one run of the gate serves them all."""

from collections import OrderedDict

from common.domain.state.phases import Busy, Queued, Unreviewed, Worked
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow

# A batch waits for a multiple of the run so far, so the number of small batches grows only with
# the logarithm of the run's length. It waits no longer than ten runs of the gate take.
_SHARE_OF_THE_RUN, _GATE_LENGTHS = 1.5, 10
LEAST_WAIT, QUICK_GATES_WAIT, MOST_WAIT = 2.0, 8.0, 60.0
# A failed batch is given up for a larger one no more often than this.
_REFILLS = 2


def next_batch(state: State) -> OrderedDict[str, TaskRow]:
    """Changes that can land go first, and never share a batch with ones that await a review."""
    tasks, search = state.tasks, state.merging.search
    if search:
        return tasks.lane(Unreviewed if search.unreviewed else Queued)
    if tasks.lane(Queued) or (state.merging.awaits_reviews and _is_in_review(state)):
        return tasks.lane(Queued)
    return tasks.lane(Unreviewed)


def _is_in_review(state: State) -> bool:
    rows = (state.tasks.rows[task] for task in state.merging.in_review)
    return any(isinstance(r.phase, Worked | Busy) and r.change == r.passed_gate for r in rows)


def lacks_earlier_changes(state: State) -> bool:
    """Whether a batch that failed before its review may need what is on its way to landing."""
    search = state.merging.search
    assert search
    fresh = search.unreviewed and _has_only_failed(state)
    return fresh and bool(state.tasks.lane(Queued) or _is_in_review(state))


def worth_waiting(state: State, now: float) -> bool:
    if not _work_is_coming(state):
        return False
    waiting = next_batch(state).values()
    if not state.jobs.depth["work"] and any(map(state.tasks.holds_up_others, waiting)):
        return False
    # Nothing can land before the base has passed.
    if not state.sound:
        return True
    length, oldest = state.merging.gate_length, _since(next(iter(waiting)))
    longest = min(max(_GATE_LENGTHS * length, QUICK_GATES_WAIT), MOST_WAIT)
    wait = max(LEAST_WAIT, length, min(longest, oldest * _SHARE_OF_THE_RUN))
    waited = state.elapsed_at(now) - oldest
    return waited < wait or (waited < 3 * length and _ends_soon(state, now, length / 2, length))


def cure_is_coming(state: State, now: float) -> bool:
    """Whether a failed batch waits for the rest of the work, which may be what it lacks."""
    length = state.merging.gate_length
    pause, time = max(QUICK_GATES_WAIT, length / 2), max(MOST_WAIT, length)
    return _may_refill(state) and _work_is_coming(state) and _ends_soon(state, now, pause, time)


def can_refill(state: State) -> bool:
    search = state.merging.search
    assert search
    more = _may_refill(state) and len(next_batch(state)) > len(search.changes)
    return more and not _work_is_coming(state)


def _may_refill(state: State) -> bool:
    allowed = state.merging.refills < _REFILLS and not state.mission.planner.together
    return allowed and _has_only_failed(state)


def _has_only_failed(state: State) -> bool:
    """The batch has failed, and no search of it has begun."""
    merging = state.merging
    assert merging.search
    runs = merging.search.runs
    return len(runs) == 1 and not runs[0].outcome.passed and not merging.out


def _work_is_coming(state: State) -> bool:
    return bool(state.jobs.active["work"] or state.jobs.active["judge"])


def _ends_soon(state: State, now: float, pause: float, time: float) -> bool:
    """Whether changes still come with no such `pause`, at a pace that ends the work in `time`."""
    waiting, elapsed = next_batch(state), state.elapsed_at(now)
    oldest, newest = next(iter(waiting.values())), next(reversed(waiting.values()))
    left = state.jobs.active["work"] + state.jobs.active["judge"]
    # Workers get ahead of the judges, whose queue they fill. That is progress too.
    done = len(waiting) + state.jobs.active["judge"] / 2
    return elapsed - _since(newest) < pause and (elapsed - _since(oldest)) / done * left <= time


def _since(row: TaskRow) -> float:
    assert isinstance(row.phase, Queued)
    return row.phase.since
