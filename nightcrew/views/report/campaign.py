"""The report on a campaign: its table, and from each run's report what needs a person."""

from collections.abc import Iterator, Mapping

import msgspec

from nightcrew.views.report.facts import Report
from nightcrew.views.report.outline import (
    NOTHING_NEEDED,
    Block,
    Code,
    Heading,
    Items,
    Table,
    exceptions,
    findings,
)
from nightcrew.views.text.campaign import Facts, remarks, table, totals
from nightcrew.views.text.findings import RuleCount


def outline(goal: str, facts: Facts, reports: Mapping[str, Report]) -> Iterator[Block]:
    rows = facts["repositories"]
    yield Heading(f"{facts['run']}: {facts['status']}", 1)
    yield goal
    yield Items([facts["reason"], totals(facts)])
    yield Table(*table(rows))
    yield f"Each head is on the branch nightcrew/{facts['run']}. For one repository's whole report:"
    yield Code("nightcrew report --repo REPOSITORY")
    yield from findings([RuleCount(**found) for found in facts["findings"]])
    needs = [block for row in rows for block in _needs(row, reports.get(row["repository"]))]
    yield from needs or [Heading("What needs you"), NOTHING_NEEDED]


def _needs(row: Facts, report: Report | None) -> Iterator[Block]:
    own = [*exceptions(report)] if report else []
    lines = remarks(row | {"warnings": [], "waiting": []})
    if own or lines:
        yield Heading(f"What needs you in {row['repository']}")
        yield from [Items(lines)] * bool(lines)
        if row["status"] == "refused" and (output := row["reason"].partition("\n")[2]):
            yield Code(output)
        yield from own


def row_of(row: Facts, report: Report | None) -> Facts:
    """For JSON: the run's own report, with what only the campaign knows of it."""
    known = {
        key: row[key] for key in ("repository", "status", "reason", "pull_requests") if key in row
    }
    return (msgspec.to_builtins(report) if report else {}) | known
