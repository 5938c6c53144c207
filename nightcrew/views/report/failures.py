"""What did not land, in groups of like failures."""

import re
from collections import defaultdict

from msgspec import Struct

from common.base.text import printable
from common.domain.state.phases import UNFINISHED, Ended
from common.domain.state.state import State
from common.domain.state.task_table import Card
from common.test_runners.evidence import failing_in, shorten
from nightcrew.views.text.summary import evidence, whole_output

OUTPUT_BYTES = 1500

_PARTICULAR = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\S*[/\\]\S*|\S+\.\w{1,4}\b\S*|\w*\d\w*""")
_TELLING = re.compile(r"error|exception|panic|fatal", re.IGNORECASE)
_ASSERTION = re.compile(r'^(?: *File (".+", line \d+).*\n)? +(assert\b.*)', re.MULTILINE)
_TALLY = re.compile(r"\d+ (errors?|failed)", re.IGNORECASE)


class Likeness(Struct):
    """Failures of the same tests, alike but for names and numbers, in the first task's words."""

    tasks: list[str]
    reason: str
    output: str
    paths: tuple[str, ...] = ()
    # What to give `nightcrew show` for the whole output.
    whole_output: str | None = None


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
            shown = shorten(output, OUTPUT_BYTES)
            first = Likeness([], reason, shown, card.task.paths, whole_output(card))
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
    # Which test or assertion failed is what tells two failures apart, down to its numbers.
    where = " ".join(failing_in(output)) or " ".join(
        f"{place.rpartition('/')[2]} {code}" for place, code in _ASSERTION.findall(output)
    )
    for name in (*card.task.paths[:20], card.id):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "0", text)
    return " ".join([*_PARTICULAR.sub("", text).split(), where])
