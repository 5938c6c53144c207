"""What a job is told about the work before it. Bounded, however large the run."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from common.base.text import clip, count, one_line
from common.domain.mission.scope import within
from common.domain.mission.task import Setback
from common.domain.protocol.jobs import EndIteration, Failed, Retry
from common.domain.state.phases import DELIVERED, UNFINISHED, Ended
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from common.test_runners.evidence import shorten

MAX_BYTES = 12_000
SETBACKS_SHOWN = 2


def setbacks(state: State, row: TaskRow) -> tuple[Setback, ...]:
    """A task's latest refusals. A new part has the one that led to the split."""
    owner = next((other for other in row.lineage() if other.setbacks), row)
    latest = owner.setbacks[-SETBACKS_SHOWN:]
    # A repair must not lose sight of the failure that it is for.
    if row.task.kind == "repair" and all(s.rejection.cause != "gate" for s in latest):
        latest[0] = next(s for s in reversed(owner.setbacks) if s.rejection.cause == "gate")
    return tuple(_with_job(state, owner, setback) for setback in latest)


def _with_job(state: State, row: TaskRow, setback: Setback) -> Setback:
    """A worker knows nothing of the task's earlier jobs, so it is told which one has the output."""
    rejection = setback.rejection
    if rejection.output and not rejection.job:
        for job in reversed(row.jobs):
            result = state.jobs.all[job].result
            if isinstance(result, Retry | Failed) and result.rejection == rejection:
                return replace(setback, rejection=replace(rejection, job=job))
    return setback


def for_worker(state: State, row: TaskRow) -> str:
    before = (state.tasks.rows[task] for task in row.task.after[:10])
    return _account(other for other in before if other.handoff)


def for_narrowing(row: TaskRow) -> str:
    room = MAX_BYTES // (SETBACKS_SHOWN + 1)
    refusals = [
        f"Attempt {s.attempt}: {s.rejection.reason}\n{shorten(s.rejection.output, room)}"
        for s in row.setbacks[-SETBACKS_SHOWN:]
    ]
    return clip("\n\n".join([_account([row]), *refusals]), MAX_BYTES)


def for_area(state: State, area: TaskRow) -> str:
    """The handoffs of earlier tasks that this area's planner owned, or that lie in its paths."""

    def owned(row: TaskRow) -> bool:
        owners = (other for other in row.lineage()[1:] if other.task.kind == "area")
        return any(owner.task.title == area.task.title for owner in owners) or any(
            within(path, area.task.paths) for path in row.task.paths
        )

    ended = state.tasks.lane(Ended).values()
    return _account(row for row in ended if row.id in area.task.after or owned(row))


def for_iteration(state: State) -> str:
    if not state.past_iterations:
        return ""
    last, findings = state.past_iterations[-1], []
    if last.cut:
        findings.append(f"The judge ended the last iteration: {last.cut}")
    if last.audit and (unmet := last.audit.unmet):
        findings.append(f"{unmet.reason}\n{shorten(unmet.output, 2000)}")
    match last.audit.verdict if last.audit else None:
        case Retry(rejection):
            findings.append(f"The judge says that this remains: {rejection.reason}")
        case EndIteration(reason):
            findings.append(f"The judge says that the work drifts: {reason}")
        case _:
            pass
    return "\n\n".join([*findings, _account(state.tasks.rows.values())])


def for_audit(state: State) -> str:
    """Outcomes only: a judge never hears what the workers claim."""
    return _account(state.tasks.rows.values(), handoffs=False)


def _account(rows: Iterable[TaskRow], *, handoffs: bool = True) -> str:
    """A line for each task, the newest and the unfinished first, until the space is used."""
    listed = [row for row in rows if row.label != "split"]
    listed.sort(key=lambda row: (-row.iteration, row.label not in UNFINISHED))
    done = [row for row in listed if row.task.family and row.label in DELIVERED and not row.handoff]
    families = Counter(row.task.family for row in done)
    lines = [f"- {name}: {count(n, 'task')} of this family done" for name, n in families.items()]
    room, summed_up = MAX_BYTES - sum(map(len, lines)), set(done)
    listed = [row for row in listed if row not in summed_up]
    for shown, row in enumerate(listed):
        line = f"- {row.id} ({row.label}): {one_line(row.task.title)}"
        if row.parent and row.parent.task.kind == "area":
            line += f" [area: {one_line(row.parent.task.title)}]"
        if isinstance(row.phase, Ended) and row.phase.reason:
            line += f"\n  Why: {one_line(row.phase.reason, 300)}"
        if handoffs and row.handoff:
            line += f"\n  Handoff: {one_line(row.handoff, 800)}"
        if (room := room - len(line)) < 0:
            lines.append(f"- and {len(listed) - shown} more")
            break
        lines.append(line)
    return "\n".join(lines)
