"""A pull request's title and body. The report lies between two marks, and the rest is people's."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC

from msgspec.structs import replace

from common.agent.prompt import joined
from common.base.errors import NightcrewError
from common.base.mentions import JOINER, quiet, quiet_code
from common.base.text import one_line
from nightcrew.views.report.facts import Report
from nightcrew.views.report.markdown import ROWS, render
from nightcrew.views.report.outline import Block, Code, Folded, outline

TITLE_LENGTH, GOAL_LENGTH = 120, 2000

_END = "<!-- nightcrew end -->"
_BEGINNING = re.compile(r"<!-- nightcrew head=(\w+) work=(\w+) -->")
_WITHDRAWN = "withdrawn"
_WITHDRAWAL = (
    "**Withdrawn. Do not merge this.** Its run was rolled back, or is now divided differently, and "
    "no longer proposes these commits.\n\nYou can close it. If it stays open and the run has "
    "something for this branch again, it is brought up to date."
)
_CUT = "*Cut to fit. `nightcrew report` has all of it.*"


@dataclass(frozen=True, slots=True)
class Proposal:
    """What one pull request should hold."""

    branch: str
    head: str
    # A digest of the diff, which stays the same if a later run does the same work again.
    work: str
    report: Report
    # For a part of a split result: its name, and how many parts there are.
    label: str = ""
    parts: int = 1
    # Why groups were not split, if they were not.
    note: str | None = None

    @property
    def preface(self) -> list[str]:
        part = (
            f"This is one of {self.parts} parts, for {self.label}. Its last commit passed the gate "
            "alone on the base. The commits below are its own, and the rest is of the whole run."
        )
        return [*([part] if self.label else []), *filter(None, [self.note])]


def title(proposal: Proposal) -> str:
    report, label = proposal.report, one_line(proposal.label, 50)
    name = f"{report.run} ({label})" if label else report.run
    return one_line(quiet(f"{name}: {report.goal}"), TITLE_LENGTH)


def marks(text: str) -> tuple[str, str]:
    """The head and the work that a body was written for, which are empty if it does not say."""
    found = _BEGINNING.findall(text)
    return found[-1] if found else ("", "")


def body(proposal: Proposal, limit: int, present: str = "") -> str:
    """`present` with its report replaced. Bytes are counted, which no forge's count exceeds."""
    before, after = _around_the_report(present)
    opening = f"{before}<!-- nightcrew head={proposal.head} work={proposal.work} -->\n\n"
    closing = f"\n\n{_END}{after}"
    room = limit - _size(opening + closing)
    if room < _size(_CUT):
        raise NightcrewError("the text that people added leaves no room for the report. Shorten it")
    return opening + _fitted(proposal, room) + closing


def withdrawn(present: str) -> str:
    """`present` with a notice in its report's place. Its marks fit no proposal."""
    before, after = _around_the_report(present)
    opening = f"<!-- nightcrew head={_WITHDRAWN} work={_WITHDRAWN} -->"
    return f"{before}{opening}\n\n{_WITHDRAWAL}\n\n{_END}{after}"


def is_withdrawn(text: str) -> bool:
    return marks(text)[1] == _WITHDRAWN


def _around_the_report(text: str) -> tuple[str, str]:
    beginnings = list(_BEGINNING.finditer(text))
    if beginnings and (end := text.find(_END, beginnings[-1].end())) >= 0:
        return text[: beginnings[-1].start()], text[end + len(_END) :]
    return f"{text}\n\n" if text.strip() else "", ""


def _fitted(proposal: Proposal, room: int) -> str:
    report = replace(proposal.report, goal=one_line(proposal.report.goal, GOAL_LENGTH))
    whole = joined(*_rendered([*proposal.preface, *_outline(report, ROWS)]))
    if _size(whole) <= room:
        return whole
    pieces: list[str] = []
    for blocks in _ever_shorter(report):
        pieces = _rendered([*proposal.preface, *blocks])
        if _size(text := joined(*pieces, _CUT)) <= room:
            return text
    # Exceptions come first, and only whole blocks go, so no fence is left open.
    kept, room = [], room - _size(_CUT)
    for piece in pieces:
        if (size := _size(piece) + 2) <= room:
            kept.append(piece)
            room -= size
    return joined(*kept, _CUT)


def _ever_shorter(report: Report) -> Iterator[Iterable[Block]]:
    """Without what the pull request shows anyway, and at last without the output of failures."""
    report = replace(report, worth_a_look=[replace(s, diff="") for s in report.worth_a_look])
    yield _outline(report, ROWS)
    yield _outline(report, 0)
    yield (block for block in _outline(report, 0) if not isinstance(block, Folded))


def _outline(report: Report, rows: int) -> Iterator[Block]:
    """In UTC, so that hosts in different zones write the same body."""
    return outline(report, rows, UTC)


def _rendered(blocks: Iterable[Block]) -> list[str]:
    pieces = (render(_with_quiet_code(block), quiet) for block in blocks)
    # A diff or an output may quote the marks.
    return [piece.replace("<!-- nightcrew", f"<!--{JOINER} nightcrew") for piece in pieces]


def _with_quiet_code(block: Block) -> Block:
    match block:
        case Code(text):
            return Code(quiet_code(text))
        case Folded(label, Code(text)):
            return Folded(label, Code(quiet_code(text)))
        case _:
            return block


def _size(text: str) -> int:
    return len(text.encode())
