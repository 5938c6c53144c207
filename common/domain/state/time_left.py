"""When a run will end, at the pace that it has had so far."""

from common.domain.state.state import State


def seconds_left(state: State) -> float | None:
    """For the tasks that are planned. None if the run stands still, or its pace is unknown."""
    counts, jobs = state.tasks.counts, state.jobs
    if not state.going or state.halt or not jobs.running:
        return None
    worked = sum(counts[label] for label in ("held", "merging", "accepted", "skipped", "failed"))
    if not (worked and state.statistics.task_seconds and state.iteration.planned):
        return None
    left = state.tasks.open() - counts["held"] - counts["merging"]
    busy = sum(jobs.active[queue] - jobs.depth[queue] for queue in ("work", "judge"))
    # A task that is under way is taken to be half done.
    work = max(0.0, left - busy / 2) * state.statistics.task_seconds / worked / max(1, busy)
    return work + state.merging.gate_length * bool(state.tasks.open())
