"""A run's numbers at one point of its log. Taking them costs the same however many tasks it has."""

from copy import copy
from dataclasses import dataclass
from typing import get_args

from common.base.histogram import Histogram
from common.domain.mission.mission import Mission, Role
from common.domain.mission.task import KINDS
from common.domain.protocol.events import Halt
from common.domain.protocol.jobs import Purpose, Queue
from common.domain.state import budget
from common.domain.state.ledger import ModelTally
from common.domain.state.phases import LABELS
from common.domain.state.state import State
from common.domain.state.time_left import seconds_left
from common.domain.state.waiting import Cause, waiting_for

STATUSES = (
    *("running", "waiting", "paused", "stopped"),
    *("succeeded", "incomplete", "cancelled", "refused"),
)
_QUEUES: tuple[Queue, ...] = get_args(Queue)
_GATE_JOBS: tuple[tuple[str, Purpose], ...] = (
    *(("gate", purpose) for purpose in get_args(Purpose)),
    *(("probe", "split"), ("probe", "confirm"), ("probe", "head")),
)


@dataclass(frozen=True, slots=True)
class RunMetrics:
    # The scheduler's latest entry. Of two readings of one run, the higher is the newer.
    sequence: int
    status: str
    # Why it has stopped, until it is resumed or cancelled.
    stopped: Halt | None
    breaker_open: bool
    # When the scheduler last wrote to the log, and when the run is expected to end.
    written: float
    ends: float | None
    progressed: float
    waiting_for: Cause | None
    tasks: dict[str, int]
    verdicts: dict[str, int]
    rejections: dict[str, int]
    depth: dict[Queue, int]
    running: dict[Queue, int]
    # By queue, and by "queued" or "running".
    ages: dict[tuple[Queue, str], float]
    waits: int
    budgets: dict[str, float]
    tallies: dict[tuple[Role, str], ModelTally]
    attempts: Histogram
    gates: Histogram
    probes: Histogram
    # For whole runs and probes, by purpose: how many are running, and for how long the oldest has.
    gating: dict[tuple[str, Purpose], tuple[int, float]]
    # Changes of a failed batch that have neither landed nor been blamed.
    searched: int
    redos: int


def read(state: State, sequence: int, now: float) -> RunMetrics:
    """It shares nothing with `state`, which may move on."""
    job_table, halt, elapsed = state.jobs, state.stopped or state.halt, state.elapsed_at(now)
    search = state.merging.search
    return RunMetrics(
        sequence=sequence,
        status=_status(state),
        stopped=state.stopped,
        written=state.now,
        ends=None if (left := seconds_left(state)) is None else now + left,
        breaker_open=halt is not None and halt.kind == "breaker",
        progressed=state.progressed,
        waiting_for=waiting.cause if (waiting := waiting_for(state, now)) else None,
        tasks={label: state.tasks.counts[label] for label in LABELS},
        verdicts={
            name: state.statistics.verdicts[name] for name in ("accept", "retry", "end_iteration")
        },
        rejections={cause: state.statistics.rejections[cause] for cause in KINDS},
        depth={queue: job_table.depth[queue] for queue in _QUEUES},
        running={queue: job_table.active[queue] - job_table.depth[queue] for queue in _QUEUES},
        ages={
            (queue, status): elapsed - oldest.filed if oldest else 0.0
            for queue in _QUEUES
            for status in ("queued", "running")
            for oldest in [job_table.oldest(queue, status)]
        },
        waits=len(state.waits),
        budgets={
            key: used / limit if limit else 1.0
            for key, (used, limit) in budget.usage(state).items()
        },
        tallies=_unused(state.mission) | {k: copy(t) for k, t in state.ledger.tallies.items()},
        attempts=state.statistics.attempt_times.copy(),
        gates=state.statistics.gate_times.copy(),
        probes=state.statistics.probe_times.copy(),
        gating=_gating(state, elapsed),
        searched=search.pending.bit_count() if search and search.runs else 0,
        redos=state.merging.redos,
    )


def _unused(mission: Mission) -> dict[tuple[Role, str], ModelTally]:
    """A counter that appears with its first call would hide that call from a rate."""
    return {key: ModelTally() for key in mission.models_by_role()}


def _gating(state: State, elapsed: float) -> dict[tuple[str, Purpose], tuple[int, float]]:
    found = dict.fromkeys(_GATE_JOBS, (0, 0.0))
    for job, run in state.merging.out.items():
        if (job_row := state.jobs.running.get(job)) and run.job.purpose:
            key = "probe" if run.job.tests else "gate", run.job.purpose
            number, age = found[key]
            found[key] = number + 1, max(age, elapsed - job_row.began)
    return found


def _status(state: State) -> str:
    if state.ended:
        return state.ended.status
    if (halt := state.stopped or state.halt) and halt.kind == "pause":
        return "paused"
    if state.stopped:
        return "waiting" if state.stopped.kind in ("person", "pilot") else "stopped"
    idle = not (state.jobs.queued or state.jobs.running)
    return "waiting" if state.waits and idle else "running"
