"""What did not land, in groups of like failures."""

import re
from collections import defaultdict

from msgspec import Struct

from common.run.board import Card
from common.run.phases import UNFINISHED, Ended
from common.run.state import State
from common.text import clip, printable
from nightcrew.views.summary import evidence

OUTPUT_BYTES = 1500

_PARTICULAR = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\S*[/\\]\S*|\S+\.\w{1,4}\b\S*|\w*\d\w*""")
_TELLING = re.compile(r"error|exception|panic|fatal", re.IGNORECASE)
_TALLY = re.compile(r"\d+ (errors?|failed)", re.IGNORECASE)


class Likeness(Struct):
    """Failures that differ only in names and numbers. The words are the first task's."""

    tasks: list[str]
    reason: str
    output: str


class Failures(Struct):
    state: str
    cause: str | None
    count: int
    kinds: list[Likeness]


def failures(state: State) -> list[Failures]:
    groups: defaultdict[tuple[str, str | None], dict[str, Likeness]] = defaultdict(dict)
    for card in state.board.cards.values():
        if isinstance(card.phase, Ended) and card.label in UNFINISHED:
            reason, output = card.phase.reason or "", printable(evidence(card))
            first = Likeness([], reason, clip(output, OUTPUT_BYTES))
            kinds = groups[card.label, card.phase.cause]
            kinds.setdefault(_signature(card, reason, output), first).tasks.append(card.id)
    found = [
        Failures(
            label,
            cause,
            sum(len(kind.tasks) for kind in kinds.values()),
            sorted(kinds.values(), key=lambda kind: -len(kind.tasks)),
        )
        for (label, cause), kinds in groups.items()
    ]
    return sorted(found, key=lambda group: (UNFINISHED.index(group.state), -group.count))


def _signature(card: Card, reason: str, output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if _TELLING.search(line) and not _TALLY.search(line)]
    text = f"{reason} {(telling or lines or [''])[-1][:300]}"
    for name in (*card.task.paths[:20], card.id):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "0", text)
    return " ".join(_PARTICULAR.sub("", text).split())
