"""What a run could not show to be done, though it failed no task for it."""

from collections.abc import Iterator
from typing import NamedTuple

from common.base.text import count, one_line, some
from common.domain.state.state import State

SHOWN = 3


class RunWarning(NamedTuple):
    text: str
    output: str = ""


def warnings_of(state: State) -> Iterator[RunWarning]:
    rows, audit = state.tasks.rows, state.iteration.audit
    yield from (RunWarning(f"Warning: {loss}") for loss in dict.fromkeys(state.losses))
    if state.rewrites.rebase:
        what = (
            "The drop" if state.base == state.branch_base else f"The rebase onto {state.base[:10]}"
        )
        yield RunWarning(
            f"{what} is not finished, so the branch keeps the "
            f"{count(len(state.rewrites.rebase.commits), 'task')} that had landed on "
            f"{state.branch_base[:10]}." + " `nightcrew retry` finishes it." * bool(state.ended)
        )
    regressed = list(audit.regressed.items()) if audit else []
    for task, failure in regressed[:SHOWN]:
        title = one_line(rows[task].task.title, 100)
        yield RunWarning(
            f"Warning: the check of {task} ({title}) no longer holds: {failure.reason}.",
            failure.output,
        )
    if more := [task for task, _ in regressed[SHOWN:]]:
        yield RunWarning(f"Warning: nor do the checks of {some(more, 20)}.")
    landed = [row for row in rows.values() if row.label == "accepted" and row.uninstalled]
    if manifests := list(dict.fromkeys(path for row in landed for path in row.uninstalled)):
        yield RunWarning(
            f"Warning: the dependencies in {some(manifests)} have changed. Unless the gate "
            "installs them itself, it has not tested them. repo.setup would install them."
        )


def idle_workers(state: State) -> Iterator[RunWarning]:
    """What commands printed where they changed nothing."""
    alike: dict[str, list[str]] = {}
    first: dict[str, str] = {}
    for row in state.tasks.rows.values():
        if row.label == "skipped" and (output := row.idle_output):
            for path in row.task.paths[:100]:
                output = output.replace(path, "")
            kind = "".join(filter(str.isalpha, output))
            alike.setdefault(kind, []).append(row.id)
            first.setdefault(kind, row.idle_output)
    for kind, tasks in list(alike.items())[:SHOWN]:
        whose = "It" if len(tasks) == 1 else f"For {tasks[0]}, it"
        yield RunWarning(
            f"The worker changed nothing in {some(tasks)}. {whose} printed:", first[kind]
        )
    if rest := [task for tasks in list(alike.values())[SHOWN:] for task in tasks]:
        yield RunWarning(f"So too in {count(len(rest), 'other task')}: nightcrew show {rest[0]}")
