"""What did not land, in groups of like failures."""

import re

from msgspec import Struct

from common.base.text import printable
from common.domain.state.phases import UNFINISHED
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from common.test_runners.evidence import failing_in, shorten
from nightcrew.views.text.summary import evidence, unfinished, whole_output

OUTPUT_BYTES = 1500

_PARTICULAR = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\S*[/\\]\S*|\S+\.\w{1,4}\b\S*|\w*\d\w*""")
_TELLING = re.compile(r"error|exception|panic|fatal", re.IGNORECASE)
_ASSERTION = re.compile(r'^(?: *File (".+", line \d+).*\n)? +(assert\b.*)', re.MULTILINE)
_TALLY = re.compile(r"\d+ (errors?|failed)", re.IGNORECASE)


class FailureGroup(Struct):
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
    kinds: list[FailureGroup]


def failures(state: State) -> list[Failures]:
    found = []
    for (label, cause), rows in unfinished(state).items():
        kinds: dict[str, FailureGroup] = {}
        for row, reason in rows:
            output = printable(evidence(row))
            shown = shorten(output, OUTPUT_BYTES)
            first = FailureGroup([], reason, shown, row.task.paths, whole_output(row))
            kinds.setdefault(_signature(row, reason, output), first).tasks.append(row.id)
        commonest = sorted(kinds.values(), key=lambda kind: -len(kind.tasks))
        found.append(Failures(label, cause, len(rows), commonest))
    return sorted(found, key=lambda group: (UNFINISHED.index(group.state), -group.count))


def _signature(row: TaskRow, reason: str, output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if _TELLING.search(line) and not _TALLY.search(line)]
    text = f"{reason} {(telling or lines or [''])[-1][:300]}"
    # Which test or assertion failed is what tells two failures apart, down to its numbers.
    where = " ".join(failing_in(output)) or " ".join(
        f"{place.rpartition('/')[2]} {code}" for place, code in _ASSERTION.findall(output)
    )
    for name in (*row.task.paths[:20], row.id):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", "0", text)
    return " ".join([*_PARTICULAR.sub("", text).split(), where])
