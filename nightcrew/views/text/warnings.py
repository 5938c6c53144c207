"""What a run could not show to be done, though it failed no task for it."""

from collections.abc import Iterator
from typing import NamedTuple

from common.base.text import count, one_line, some
from common.domain.state.state import State

SHOWN = 3


class Doubt(NamedTuple):
    text: str
    output: str = ""


def doubts(state: State) -> Iterator[Doubt]:
    cards, audit = state.board.cards, state.iteration.audit
    yield from (Doubt(f"Warning: {loss}") for loss in dict.fromkeys(state.losses))
    if state.rebase:
        yield Doubt(
            f"The rebase onto {state.base[:10]} is not finished, so the branch keeps the "
            f"{count(len(state.rebase.commits), 'task')} that had landed on "
            f"{state.branch_base[:10]}." + " `nightcrew retry` finishes it." * bool(state.ended)
        )
    regressed = list(audit.regressed.items()) if audit else []
    for task, failure in regressed[:SHOWN]:
        title = one_line(cards[task].task.title, 100)
        yield Doubt(
            f"Warning: the check of {task} ({title}) no longer holds: {failure.reason}.",
            failure.output,
        )
    if more := [task for task, _ in regressed[SHOWN:]]:
        yield Doubt(f"Warning: nor do the checks of {some(more, 20)}.")
    landed = [card for card in cards.values() if card.label == "accepted" and card.uninstalled]
    if manifests := list(dict.fromkeys(path for card in landed for path in card.uninstalled)):
        yield Doubt(
            f"Warning: the dependencies in {some(manifests)} have changed. Unless the gate "
            "installs them itself, it has not tested them. repo.setup would install them."
        )


def idle_workers(state: State) -> Iterator[Doubt]:
    """What commands printed where they changed nothing."""
    alike: dict[str, list[str]] = {}
    first: dict[str, str] = {}
    for card in state.board.cards.values():
        if card.label == "skipped" and (output := card.idle_output):
            for path in card.task.paths[:100]:
                output = output.replace(path, "")
            kind = "".join(filter(str.isalpha, output))
            alike.setdefault(kind, []).append(card.id)
            first.setdefault(kind, card.idle_output)
    for kind, tasks in list(alike.items())[:SHOWN]:
        whose = "It" if len(tasks) == 1 else f"For {tasks[0]}, it"
        yield Doubt(f"The worker changed nothing in {some(tasks)}. {whose} printed:", first[kind])
    if rest := [task for tasks in list(alike.values())[SHOWN:] for task in tasks]:
        yield Doubt(f"So too in {count(len(rest), 'other task')}: nightcrew show {rest[0]}")
