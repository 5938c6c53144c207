"""The summary in words: what needs a person first, then what was done, then how to review it."""

import re
import shlex
import time
from collections.abc import Iterable, Iterator
from textwrap import indent

from common.base.text import count, dollars, duration, one_line, printable, some
from common.domain.protocol.events import Halt
from common.domain.protocol.jobs import Accept, Queue
from common.domain.state.phases import LABELS
from common.domain.state.state import ChangeApproval, PlanApproval, Question, State, Wait
from common.test_runners.evidence import failing_in, foremost, shorten
from nightcrew.views.text import estimate, findings, gating, shadowing
from nightcrew.views.text.narration import opinion
from nightcrew.views.text.planned import plan_approval
from nightcrew.views.text.resuming import resume_command, window_of
from nightcrew.views.text.summary import evidence, seconds_of, status_of, unfinished, whole_output
from nightcrew.views.text.waiting import waiting
from nightcrew.views.text.warnings import RunWarning, idle_workers, warnings_of

TASKS_PER_CAUSE = 10
TASKS_WITH_OUTPUT, OUTPUT_LINES = 3, 8
BYTES_PER_LINE = 100

_QUEUED: dict[str, tuple[Queue, str]] = {
    "working": ("work", "queued for a worker"),
    "judging": ("judge", "queued for a judge"),
}
_TO_RESUME = {
    "budget": "Raise that ceiling in the mission, then run again.",
    "breaker": "Put the cause right, then run again.",
    "environment": "Put that right, then run again.",
    "pause": "Run again to resume.",
    "person": "Once you have decided, run again.",
    "pilot": "Run again without --pilot to do the rest. The pilot's work is kept.",
}
# To "run again" would start a second run on the reader's own machine.
_RESUME = "`nightcrew resume {run} --nats URL`"
_TO_RESUME_ON_A_FLEET = {
    "budget": "Raise that ceiling in the mission, then `nightcrew submit --run {run} --nats URL`.",
    "breaker": f"Put the cause right, then {_RESUME}.",
    "environment": f"Put that right, then {_RESUME}.",
    "pause": f"Resume it with {_RESUME}.",
    "person": "Add `--run {run} --nats URL` to approve or answer. The run then goes on.",
    "pilot": f"Do the rest with {_RESUME}. The pilot's work is kept.",
}


def final_summary(
    state: State,
    attended: bool,
    git: str = "git",
    obstacle: str | None = None,
    step: str = "moved",
    *,
    on_a_fleet: str | None = None,
) -> str:
    """`git` is how to run git on the repository from where the reader is.

    `step` is what the obstacle kept from being done to the branch. `on_a_fleet` is the run's name
    there, for a reader who may not have submitted it.
    """
    status, reason = status_of(state, attended)
    if obstacle and state.ended:
        status, reason = "stopped", f"the work is over, but the branch could not be {step}"
    output = state.ended.output if state.ended else ""
    if reason and not state.ended:
        reason, _, output = reason.partition("\n")
    where = f" in {state.run_spec.repository}" * bool(state.run_spec.repository)
    headline = f"Run {state.mission.name}{where}: {status}" + (
        f". {_capital(reason)}" if reason else ""
    )
    parts = [f"{headline.rstrip('.')}." if "\n" not in headline else headline]
    if output:
        parts.append(_excerpt(output, 20))
    if attended and (words := waiting(state, time.time())):
        parts.append(words)
    if needs := [*filter(None, [obstacle]), *needs_a_person(state)]:
        parts.append("Needs you:\n" + indent("\n".join(needs), "  "))
    if idle := list(_lines(idle_workers(state))):
        parts.append("\n".join(idle))
    parts.append("\n".join(_totals(state, seconds_of(state, attended))))
    if attended and (left := estimate.time_left(state)):
        parts[-1] += f"\n{left}"
    if state.stopped and on_a_fleet and not window_of(state):
        parts.append(_TO_RESUME_ON_A_FLEET[state.stopped.kind].format(run=on_a_fleet))
    elif state.stopped:
        parts.append(how_to_resume(state, state.stopped))
    elif status == "interrupted" and not window_of(state):
        parts.append("Run again to continue.")
    if state.branch_head != state.branch_base:
        tip = state.branch_head[:10] if obstacle else shlex.quote(state.mission.branch)
        parts.append(f"Review the branch: {git} log -p {state.branch_base[:10]}..{tip}")
    return "\n\n".join(parts)


def how_to_resume(state: State, stop: Halt) -> str:
    advice = _TO_RESUME[stop.kind]
    if window_of(state):
        advice += f" A schedule started it, so do that with {resume_command(state)}"
        advice += ", adding `--nats` on a fleet."
    if stop.kind == "budget" and state.mission.schedule:
        advice += " The ceiling may be what was left of the schedule's day or month."
    return advice


def needs_a_person(state: State) -> list[str]:
    lines = [
        "\n  ".join(describe_wait(state, subject, wait)) for subject, wait in state.waits.items()
    ]
    audit = state.iteration.audit
    succeeded = state.ended and state.ended.status == "succeeded"
    if succeeded and audit and audit.verdict and not isinstance(audit.verdict, Accept):
        lines.append(f"done_when is met, but the judge on the goal: {opinion(audit.verdict)}")
    by_cause = unfinished(state)
    for (label, cause), group in by_cause.items():
        remedy = (
            f", cause {cause} (nightcrew retry --cause {cause}{_naming(state)})" if cause else ""
        )
        remedy = (
            f" (nightcrew retry{_naming(state)})" if label == "cancelled" and not cause else remedy
        )
        lines.append(f"{count(len(group), 'task')} {label}{remedy}:")
        shown: set[str] = set()
        for row, why in group[:TASKS_PER_CAUSE]:
            lines.append(f"  {row.id}  {one_line(row.task.title, 100)}: {one_line(why, 300)}")
            excerpt = _excerpt(evidence(row), OUTPUT_LINES)
            if excerpt and excerpt not in shown and len(shown) < TASKS_WITH_OUTPUT:
                shown.add(excerpt)
                lines.append(indent(excerpt, "  "))
                lines.append(
                    f"    The whole output: nightcrew show {shlex.quote(whole_output(row))}"
                    + _naming(state)
                )
        if len(group) > TASKS_PER_CAUSE:
            lines.append(f"  and {some([row.id for row, _ in group[TASKS_PER_CAUSE:]], 20)}")
    rows = list(state.tasks.rows.values())
    if unverified := [c for c in rows if c.label == "skipped" and c.handoff and not c.verified]:
        what = count(len(unverified), "task")
        lines.append(f"{what} that a model left unchanged, with no check or reviewer to agree:")
        lines += (f"  {c.id}  {one_line(c.handoff, 300)}" for c in unverified[:TASKS_PER_CAUSE])
    if flaky := list(state.merging.flaky):
        lines.append(f"Flaky tests, which failed and then passed on one tree: {some(flaky, 20)}")
    lines += _lines(warnings_of(state))
    if clashes := gating.clashes(state):
        lines.append(clashes)
    if failed := next((group[0][0] for key, group in by_cause.items() if key[0] == "failed"), None):
        lines.append(
            f"See all of a task's evidence: nightcrew show {shlex.quote(failed.id)}"
            + _naming(state)
        )
    return lines


def task_counts(state: State) -> str:
    counts, depth = state.tasks.counts.copy(), state.jobs.depth
    if not state.going:
        text = ", ".join(f"{counts[label]:,} {label}" for label in LABELS if counts[label])
        return re.sub("planning|working|judging|merging", r"paused in \g<0>", text) or "none"
    # A task counts as working from when its job is issued, though no worker may be there.
    labels = []
    for label in LABELS:
        labels.append(label)
        if queued := _QUEUED.get(label):
            counts[queued[1]] = min(counts[label], depth[queued[0]])
            counts[label] -= counts[queued[1]]
            labels.append(queued[1])
    return ", ".join(f"{counts[label]:,} {label}" for label in labels if counts[label]) or "none"


def describe_wait(state: State, subject: str, wait: Wait, *, afar: bool = False) -> tuple[str, str]:
    """What waits, and how a person settles it. From `afar`, commands have to name the run."""
    run = _naming(state, afar)
    name, limit = shlex.quote(subject), state.mission.budget.human_wait
    commands, default = f"nightcrew show {name}{run}, then nightcrew approve {name}{run}", "no"
    match wait:
        case PlanApproval(tasks=tasks):
            text = plan_approval(state, tasks)
        case ChangeApproval(paths=paths):
            text = f"{subject} waits for approval to change {some(paths)}."
        case Question():
            text = f"{subject} asks: {one_line(wait.text, 1000)}"
            commands, default = f"nightcrew answer {name} TEXT{run}", one_line(wait.default)
    deadline = f" (after {limit}, the answer is: {default})" if limit else ""
    return text, commands + deadline


def _naming(state: State, afar: bool = False) -> str:
    """For a command that is advised. A campaign's mission file does not say which run is meant."""
    return f" --run {shlex.quote(state.run_spec.name)}" * (afar or bool(state.run_spec.repository))


def _totals(state: State, seconds: float) -> list[str]:
    lines = [f"Tasks: {task_counts(state)}. {gating.totals(state)}, {duration(seconds)}."]
    lines += filter(None, [findings.totals(state)])
    if known := state.merging.known_failures:
        lines.append(f"Accepted as failing on the base already: {some(known)}.")
    if silence := shadowing.silence(state):
        lines.append(silence)
    for (role, model), tally in state.ledger.tallies.items():
        read = tally.input + tally.cache_read + tally.cache_write
        line = (
            f"{role.capitalize()} on {model}: {count(tally.calls, 'call')}, {read:,} tokens in "
            f"({tally.cache_read:,} cached), {tally.output:,} out, {dollars(tally.usd)}"
        )
        if tally.lost_calls:
            lost = count(tally.lost_calls, "lost call")
            line += f"; {lost} counted at the worst case, {dollars(tally.lost_usd)}"
        lines.append(line)
    if spending := estimate.spending(state):
        lines.append(f"Budget: {spending}.")
    if state.stopped and state.stopped.kind == "budget":
        lines += [estimate.progress(state), estimate.cost_to_finish(state)]
    return lines


def _lines(found: Iterable[RunWarning]) -> Iterator[str]:
    for text, output in found:
        yield text
        if output:
            yield _excerpt(output, OUTPUT_LINES)


def _excerpt(output: str, lines: int) -> str:
    """The failing tests in about as much room as the last `lines` of any other output."""
    output = foremost(output)
    named = bool(failing_in(output))
    shown = printable(shorten(output, lines * BYTES_PER_LINE) if named else output)
    kept = [line[:200] for line in shown.splitlines() if line.strip()]
    return indent("\n".join(kept if named else kept[-lines:]), "  | ")


def _capital(text: str) -> str:
    """A sentence's first letter, unless its first word is a key such as budget.usd."""
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first.isalpha() else text
