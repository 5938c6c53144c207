"""A run's state as a Markdown document: what `export` prints."""

import time
from collections.abc import Iterable, Sequence

from common.agent.prompt import fenced, joined, section
from common.base.text import dollars
from common.domain.state import budget
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from nightcrew.views.text import estimate
from nightcrew.views.text.final_summary import needs_a_person, task_counts
from nightcrew.views.text.markup import escaped, table
from nightcrew.views.text.narration import Line
from nightcrew.views.text.summary import status_of, verified_by


def document(state: State, attended: bool, decisions: Sequence[tuple[float, Line]]) -> str:
    mission, rows = state.mission, list(state.tasks.rows.values())
    status, reason = status_of(state, attended)
    ceilings = (
        (key, budget.amount(key, used), budget.amount(key, limit))
        for key, (used, limit) in budget.usage(state).items()
    )
    spend = (
        (role, model, str(tally.calls + tally.lost_calls), dollars(tally.usd + tally.lost_usd))
        for (role, model), tally in state.ledger.tallies.items()
    )
    head, base = state.branch_head[:10], state.branch_base[:10]
    return joined(
        f"# {escaped(mission.name)}",
        escaped(f"Status: {status}" + (f" ({reason})" if reason else "") + "."),
        escaped(f"Branch {mission.branch} is at {head}, from {base}."),
        section(
            "Goal", joined(escaped(mission.goal), _list(f"Not: {g}" for g in mission.non_goals))
        ),
        section(
            "Progress",
            joined(
                f"Iteration {state.iteration.number}. Tasks: {task_counts(state)}.",
                table(
                    ("Task", "Title", "State", "Attempts", "Handoff"),
                    ((c.id, c.task.title, c.label, str(c.attempts), c.handoff) for c in rows),
                ),
            ),
        ),
        section("Decisions", _list(f"{_clock(at)} {line}" for at, line in decisions)),
        section("Open issues", fenced("\n".join(needs_a_person(state))) or "None."),
        section(
            "Verification",
            joined(
                estimate.progress(state),
                f"The gate ran {len(state.merging.durations)} times:",
                fenced(mission.judge.gate),
                table(
                    ("Task", "Commit", "Passing", "Verified by"),
                    (_verification(state, row) for row in rows),
                ),
            ),
        ),
        section(
            "Budget",
            joined(
                table(("Ceiling", "Used", "Limit"), ceilings),
                table(("Role", "Model", "Calls", "Cost"), spend),
                "" if state.ended else escaped(estimate.cost_to_finish(state)),
            ),
        ),
        section("Lessons", _list(f"{x.text} (from {x.task} of {x.run})" for x in state.lessons)),
    )


def _verification(state: State, row: TaskRow) -> tuple[str, ...]:
    """A task passes only if a judge verified the task itself, which the gate alone does not."""
    ways = verified_by(row)
    if row.task.done:
        passing = "so its list says"
    elif {"check", "review"} & set(ways):
        passing = "yes"
    else:
        passing = "not verified" if ways else "no"
    return row.id, state.on_branch(row.commit)[:10] if row.commit else "", passing, ", ".join(ways)


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {escaped(item)}" for item in items)


def _clock(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))
