"""The merge queue as the page shows it: what waits, what is being run, and what has been."""

from itertools import islice
from typing import Any

from common.base.text import duration, one_line
from common.domain.protocol.jobs import Gated, GateJob
from common.domain.state.phases import Queued, Stacked, Unreviewed
from common.domain.state.state import State
from nightcrew.server.dashboard.tree import title_of
from nightcrew.views.text import gating

QUEUED_SHOWN, RUNNING_SHOWN, GATES_SHOWN = 6, 8, 5


def merge_queue(state: State, now: float, attended: bool) -> dict[str, Any]:
    """`now` is the run's own time."""
    merging, job_table, searching = state.merging, state.jobs, gating.search(state, now)
    queued = [*islice(state.tasks.lane(Queued), QUEUED_SHOWN)]
    for phase in (Unreviewed, Stacked):
        queued += islice(state.tasks.lane(phase), QUEUED_SHOWN - len(queued))
    running = [run.job for job, run in merging.out.items() if attended and job in job_table.running]
    whole = (change for job in running if not job.tests for change in job.candidates)
    at_the_gate = {task for change in whole for task in change.parts or (change.task,)}
    suspects = merging.search.places if merging.search and searching else {}
    ended = (
        (job_row.job, job_row.result)
        for job_row in reversed(job_table.all.values())
        if isinstance(job_row.job, GateJob) and isinstance(job_row.result, Gated)
    )
    gates = ((job, result) for job, result in ended if result.seconds and not job.tests)
    return {
        "length": state.tasks.counts["merging"],
        "gating": len(at_the_gate),
        "search": searching,
        "wanted": len(merging.unassigned),
        "running": [
            {
                "id": job.id,
                "stage": "probing" if job.tests else "gating",
                "text": one_line(gating.doing(state, job)),
                "time": duration(max(0.0, now - job_table.all[job.id].began)),
            }
            for job in running[:RUNNING_SHOWN]
        ],
        "queued": [
            {
                "id": task,
                "title": title_of(state.tasks.rows[task]),
                "stage": "gating"
                if task in at_the_gate
                else ("suspect" if task in suspects else "queued"),
            }
            for task in queued
        ],
        "gates": [
            {
                "id": job.id,
                "passed": result.passed,
                "changes": len(result.commits),
                "head": result.head[:10],
                "time": duration(result.seconds or 0),
            }
            for job, result in islice(gates, GATES_SHOWN)
        ],
    }
