"""Which of the diffs that landed most deserve a person's time."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from msgspec import Struct

from common.base.text import one_line, some
from common.domain.mission.scope import within
from common.domain.protocol.jobs import Accept, reason_of
from common.domain.state.state import State
from common.domain.state.task_table import Card
from common.git.cache import FileStat
from judge.tampering.weakening import holds_tests
from nightcrew.views.text import shadowing

SUGGESTED = 10
# A diff stands out if it has at least this many lines, and this many times the usual number.
LEAST_LINES, TIMES_USUAL = 20, 4

_WEIGHTS = {"shadow": 5, "tests": 4, "size": 3, "retries": 3, "deletes": 2, "scope": 2}


class Suggestion(Struct):
    task: str
    title: str
    commit: str
    reasons: list[str]
    diff: str = ""


def suggestions(state: State, stats: dict[str, list[FileStat]]) -> list[Suggestion]:
    """A sign counts for less the more changes show it: in a migration of tests, all edit tests."""
    landed = [card for card in state.board.cards.values() if card.commit]
    sizes = [_lines(files) for files in stats.values()]
    usual, doubts = median(sizes or [0]), _shadow_doubts(state)
    signs = {
        card: dict(_signs(card, stats.get(card.commit or "", []), usual, doubts)) for card in landed
    }
    spread = Counter(sign for found in signs.values() for sign in found)

    def weight(card: Card) -> tuple[float, int]:
        rarity = (_WEIGHTS[sign] * (1.1 - spread[sign] / len(landed)) for sign in signs[card])
        return sum(rarity), _lines(stats.get(card.commit or "", []))

    ranked = sorted((card for card in landed if signs[card]), key=weight, reverse=True)
    return [
        Suggestion(card.id, card.task.title, card.commit or "", list(signs[card].values()))
        for card in ranked[:SUGGESTED]
    ]


def _signs(
    card: Card, files: list[FileStat], usual: float, doubts: dict[str, str]
) -> Iterator[tuple[str, str]]:
    if card.change and (doubt := doubts.get(card.change.commit)):
        yield "shadow", f"the shadow judge would have refused it: {one_line(doubt)}"
    if tests := [one_line(file.path) for file in files if holds_tests(file.path)]:
        yield "tests", f"changes tests: {some(tests, 3)}"
    lines, removed = _lines(files), sum(file.removed for file in files)
    if lines >= max(LEAST_LINES, TIMES_USUAL * usual):
        yield "size", f"changes {lines:,} lines, where {usual:,.0f} is usual"
    if removed >= max(LEAST_LINES, TIMES_USUAL * (lines - removed)):
        yield "deletes", f"removes {removed:,} lines and adds {lines - removed:,}"
    if card.setbacks:
        causes = ", ".join(dict.fromkeys(setback.rejection.cause for setback in card.setbacks))
        yield "retries", f"took {card.attempts} attempts ({causes})"
    beyond = [one_line(file.path) for file in files if not within(file.path, card.task.paths)]
    if card.task.paths and beyond:
        yield "scope", f"reaches beyond its own paths: {some(beyond, 3)}"


def _shadow_doubts(state: State) -> dict[str, str]:
    return {
        opinion.job.change.commit: reason_of(opinion.verdict)
        for opinion in shadowing.opinions(state)
        if not isinstance(opinion.verdict, Accept)
    }


def _lines(files: list[FileStat]) -> int:
    return sum(file.added + file.removed for file in files)
