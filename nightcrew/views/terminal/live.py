"""The live view: progress, what each slot is doing, spend and time left."""

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from common.base.text import count, dollars, duration, one_line
from common.domain.mission.mission import seconds
from common.domain.protocol.jobs import GateJob, queue_of, task_of
from common.domain.state.state import State
from nightcrew.views.text import gating
from nightcrew.views.text.final_summary import task_counts
from nightcrew.views.text.narration import doing

_COLOURS = {"plan": "magenta", "work": "cyan", "judge": "yellow", "gate": "green", "shadow": "blue"}
_LINES_AROUND_SLOTS = 9


class Panel:
    def __init__(self) -> None:
        # The time and the tasks ended when work was first seen, from which the pace is measured.
        self._origin: tuple[float, int] | None = None

    def render(self, state: State, now: float, height: int) -> RenderableType:
        task_table = state.tasks
        total = len(task_table.rows) - task_table.counts["split"]
        ended = total - task_table.open()
        if self._origin is None and total and state.sound:
            self._origin = now, ended
        bar = Table.grid(padding=(0, 2))
        bar.add_row(
            Text(one_line(state.mission.name, 30), style="bold"),
            ProgressBar(total or 1, ended, width=24),
            Text(f"{ended:,}/{total:,}"),
            Text(f"{duration(state.elapsed_at(now))}, {self._time_left(state, now, ended)}"),
        )
        lines = [Text(f"{task_counts(state) if total else 'no tasks yet'}; {gating.totals(state)}")]
        if search := gating.search(state, state.elapsed_at(now)):
            lines.append(Text(search, style="green"))
        lines.append(Text(_spend(state)))
        if state.waits:
            waits = count(len(state.waits), "decision")
            lines.append(Text(f"{waits} for you: see nightcrew status", style="bold red"))
        return Group(Text(), bar, *lines, _slots(state, now, height - _LINES_AROUND_SLOTS))

    def _time_left(self, state: State, now: float, ended: int) -> str:
        limit = state.mission.budget.time
        ceiling = seconds(limit) - state.elapsed_at(now) if limit else None
        if self._origin and ended > self._origin[1]:
            left = (now - self._origin[0]) / (ended - self._origin[1]) * state.tasks.open()
            return f"about {duration(left if ceiling is None else max(0, min(left, ceiling)))} left"
        return (
            "time left unknown" if ceiling is None else f"at most {duration(max(0, ceiling))} left"
        )


def _spend(state: State) -> str:
    spent, budget = state.ledger.spent, state.mission.budget
    money = dollars(spent.usd) + ("" if budget.usd is None else f" of {dollars(budget.usd)}")
    tokens = f"{spent.tokens:,.0f}" + ("" if budget.tokens is None else f" of {budget.tokens:,}")
    return f"spent {money}" + (f", {tokens} tokens" if state.mission.model_labels() else "")


def _slots(state: State, now: float, room: int) -> Table:
    table = Table.grid(padding=(0, 2))
    for justify in ("left", "right"):
        table.add_column(justify=justify, min_width=5, no_wrap=True)
    table.add_column(ratio=1, no_wrap=True, overflow="ellipsis")
    table.expand = True
    order = list(_COLOURS)
    running = sorted(state.jobs.running.values(), key=lambda p: -order.index(queue_of(p.job)))
    for job_row in running[: max(1, room)]:
        queue, task = queue_of(job_row.job), task_of(job_row.job)
        spent = state.ledger.by_job.get(job_row.id)
        step = f", step {spent.model_calls + 1:.0f}" if spent else ""
        probe = isinstance(job_row.job, GateJob) and job_row.job.tests
        table.add_row(
            Text("probe" if probe else queue, style=_COLOURS[queue]),
            Text(duration(max(0.0, now - job_row.since)), style="dim"),
            Text(one_line(f"{task or ''} {doing(state, job_row.job)}{step}")),
        )
    if (more := len(running) - max(1, room)) > 0:
        table.add_row("", "", Text(f"and {more:,} more", style="dim"))
    return table
