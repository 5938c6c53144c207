"""Which of the diffs that landed most deserve a person's time."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from msgspec import Struct

from common.base.text import one_line, some
from common.domain.mission.scope import within
from common.domain.protocol.jobs import Accept, reason_of
from common.domain.state.state import State
from common.domain.state.task_table import TaskRow
from common.git.cache import FileStat
from common.test_sources.weakening import holds_tests
from nightcrew.views.text import shadowing

SUGGESTED = 10
# A diff stands out if it has at least this many lines, and this many times the usual number.
LEAST_LINES, TIMES_USUAL = 20, 4

_WEIGHTS = {
    "consent": 6,
    "shadow": 5,
    "tests": 4,
    "size": 3,
    "retries": 3,
    "deletes": 2,
    "scope": 2,
}


class Suggestion(Struct):
    task: str
    title: str
    commit: str
    reasons: list[str]
    diff: str = ""


def suggestions(state: State, stats: dict[str, list[FileStat]]) -> list[Suggestion]:
    """A sign counts for less the more changes show it: in a migration of tests, all edit tests."""
    landed = [row for row in state.tasks.rows.values() if row.commit]
    sizes = [_lines(files) for files in stats.values()]
    usual, objections = median(sizes or [0]), _shadow_warnings_of(state)
    signs = {
        row: dict(_signs(row, stats.get(row.commit or "", []), usual, objections)) for row in landed
    }
    spread = Counter(sign for found in signs.values() for sign in found)

    def weight(row: TaskRow) -> tuple[float, int]:
        rarity = (_WEIGHTS[sign] * (1.1 - spread[sign] / len(landed)) for sign in signs[row])
        return sum(rarity), _lines(stats.get(row.commit or "", []))

    ranked = sorted((row for row in landed if signs[row]), key=weight, reverse=True)
    return [
        Suggestion(row.id, row.task.title, row.commit or "", list(signs[row].values()))
        for row in ranked[:SUGGESTED]
    ]


def _signs(
    row: TaskRow, files: list[FileStat], usual: float, objections: dict[str, str]
) -> Iterator[tuple[str, str]]:
    if row.change and (objection := objections.get(row.change.commit)):
        yield "shadow", f"the shadow judge would have refused it: {one_line(objection)}"
    consented = ["repairs its own check"] * bool(row.task.check_repair)
    if row.deleted_tests:
        consented.append(f"deletes tests as obsolete: {some(row.deleted_tests, 3)}")
    if consented:
        yield "consent", f"with the reviewer's consent, it {' and '.join(consented)}"
    if tests := [one_line(file.path) for file in files if holds_tests(file.path)]:
        yield "tests", f"changes tests: {some(tests, 3)}"
    lines, removed = _lines(files), sum(file.removed for file in files)
    if lines >= max(LEAST_LINES, TIMES_USUAL * usual):
        yield "size", f"changes {lines:,} lines, where {usual:,.0f} is usual"
    if removed >= max(LEAST_LINES, TIMES_USUAL * (lines - removed)):
        yield "deletes", f"removes {removed:,} lines and adds {lines - removed:,}"
    if row.setbacks:
        causes = ", ".join(dict.fromkeys(setback.rejection.cause for setback in row.setbacks))
        yield "retries", f"took {row.attempts} attempts ({causes})"
    beyond = [one_line(file.path) for file in files if not within(file.path, row.task.paths)]
    if row.task.paths and beyond:
        yield "scope", f"reaches beyond its own paths: {some(beyond, 3)}"


def _shadow_warnings_of(state: State) -> dict[str, str]:
    return {
        opinion.job.change.commit: reason_of(opinion.verdict)
        for opinion in shadowing.opinions(state)
        if not isinstance(opinion.verdict, Accept)
    }


def _lines(files: list[FileStat]) -> int:
    return sum(file.added + file.removed for file in files)
