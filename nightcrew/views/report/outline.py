"""The report in words, as blocks that Markdown and HTML can both show. All of it is plain text."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from common.base.text import count, dollars, duration, some
from nightcrew.views.report.facts import Landed, Report, Share
from nightcrew.views.report.failures import Failures
from nightcrew.views.text.findings import RuleCount


@dataclass(frozen=True, slots=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True, slots=True)
class Items:
    lines: Sequence[str]


@dataclass(frozen=True, slots=True)
class Table:
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True, slots=True)
class Code:
    text: str
    is_diff: bool = False


@dataclass(frozen=True, slots=True)
class Folded:
    """Detail that a reader opens if they want it."""

    label: str
    inner: Table | Code


# A plain string is a paragraph.
Block = Heading | Items | Table | Code | Folded | str

KINDS_SHOWN, DECISIONS_SHOWN = 5, 20
NOTHING_NEEDED = "No failure is left to deal with, and nothing waits for a decision."


def outline(report: Report, rows: int, zone: tzinfo | None = None) -> Iterator[Block]:
    """`rows` is the most commits to list. Times are in `zone`, or else in this machine's."""
    where = f" in {report.repository}" if report.repository else ""
    yield Heading(f"{report.run}{where}: {report.status}", 1)
    yield report.goal
    tasks = ", ".join(f"{number:,} {label}" for label, number in report.tasks.items()) or "none"
    yield Items(
        [
            *([f"Why: {report.reason}"] if report.reason else []),
            f"Tasks: {tasks}",
            f"Started {_moment(report.started, zone)}, "
            f"last active {_moment(report.last_active, zone)}",
            f"Took {duration(report.seconds)} and cost {_money(report.costs.usd)}",
            f"Branch {report.branch} is at {report.head[:10]}, from {report.base[:10]}",
        ]
    )
    yield Heading("What needs you")
    yield from [*exceptions(report)] or [NOTHING_NEEDED]
    yield from findings(report.findings)
    yield from _landed(report, rows)
    yield from _costs(report)
    yield from _suggestions(report)


def findings(counts: Sequence[RuleCount]) -> Iterator[Block]:
    if counts:
        yield Heading("Findings")
        rows = [
            (c.rule, f"{c.before:,}", "not counted yet" if c.after is None else f"{c.after:,}")
            for c in counts
        ]
        yield Table(("Rule", "Before", "After"), rows)


def exceptions(report: Report) -> Iterator[Block]:
    name = f"{report.run}:{report.repository}" if report.repository else report.run
    if report.warnings:
        yield Items(report.warnings)
    for group in report.failures:
        yield from _failures(group, f"--run {shlex.quote(name)}")
    if report.decisions:
        yield Heading(f"Waiting for a decision: {len(report.decisions):,}", 3)
    for decision in report.decisions[:DECISIONS_SHOWN]:
        yield decision.text
        yield Code(
            decision.command.replace(", then nightcrew ", "\nnightcrew ").replace(
                " (after ", "  # (after "
            )
        )
    if rest := [decision.subject for decision in report.decisions[DECISIONS_SHOWN:]]:
        yield f"Also {some(rest, 20)}."


def _failures(group: Failures, run: str) -> Iterator[Block]:
    cause = f", cause {group.cause}" if group.cause else ""
    yield Heading(f"{count(group.count, 'task')} {group.state}{cause}", 3)
    for kind in group.kinds[:KINDS_SHOWN]:
        first, others = kind.tasks[0], kind.tasks[1:]
        files = f" ({some(kind.paths, 3)})" if kind.paths else ""
        yield f"{first}{files}: {kind.reason.rstrip('.')}." + (
            f" Likewise {count(len(others), 'more task')}: {some(others, 8)}." if others else ""
        )
        if kind.output.strip():
            yield Folded(f"Output of {first}", Code(kind.output))
            if kind.whole_output and kind.whole_output != first:
                yield Code(f"nightcrew show {shlex.quote(kind.whole_output)} {run}  # all of it")
    if rest := [task for kind in group.kinds[KINDS_SHOWN:] for task in kind.tasks]:
        yield f"In other ways: {some(rest, 20)}."
    if group.cause:
        first = shlex.quote(group.kinds[0].tasks[0])
        yield Code(f"nightcrew show {first} {run}\nnightcrew retry --cause {group.cause} {run}")


def _landed(report: Report, rows: int) -> Iterator[Block]:
    yield Heading("What landed")
    if not report.landed:
        yield "Nothing."
    else:
        ways = Counter(map(_verification, report.landed))
        total = len(report.landed)
        shares = [(way, _share(Share(number, total))) for way, number in ways.most_common()]
        yield Table(("Verified by", "Changes"), shares)
        yield f"The gate, which ran {count(report.gate_runs, 'time')}, is:"
        yield Code(report.gate)
        listed = [
            (c.commit[:10], c.task, c.title, _size(c), _verification(c))
            for c in report.landed[:rows]
        ]
        label = (
            count(total, "change") if total <= rows else f"The first {rows:,} of {total:,} changes"
        )
        if listed:
            yield Folded(label, Table(("Commit", "Task", "Title", "Lines", "Verified by"), listed))
    if report.not_verified:
        yield Heading("Not verified", 3)
        yield Items(report.not_verified)


def _costs(report: Report) -> Iterator[Block]:
    costs = report.costs
    yield Heading("Cost")
    lost = f" That counts {count(costs.lost_calls, 'lost call')} at the worst case."
    yield f"In all {_money(costs.usd)} and {costs.tokens:,} tokens.{lost * bool(costs.lost_calls)}"
    if (tokens := costs.tokens_per_accepted_task) is None:
        yield "The cost per accepted task is undefined, as none was accepted."
    else:
        yield (
            f"Per accepted task, over {len(report.landed):,} and with failed attempts included: "
            f"{_money(costs.usd_per_accepted_task)} and {tokens:,.0f} tokens."
        )
    if costs.by_model:
        yield Table(
            ("Role", "Model", "Calls", "Tokens", "Cost"),
            [
                (m.role, m.model, f"{m.calls:,}", f"{m.tokens:,}", _money(m.usd))
                for m in costs.by_model
            ],
        )
    if costs.by_rung:
        yield Table(
            ("Rung", "Worker", "Attempts that landed", "Tokens", "Cost"),
            [
                (
                    str(r.rung),
                    r.worker,
                    _share(Share(r.accepted, r.attempts)),
                    f"{r.tokens:,}",
                    _money(r.usd),
                )
                for r in costs.by_rung
            ],
        )
    rates = [(name.replace("_", " ").capitalize(), _share(s)) for name, s in report.rates.items()]
    yield Table(("Rate", "Value"), rates)


def _suggestions(report: Report) -> Iterator[Block]:
    if not report.landed:
        return
    yield Heading("Worth a look")
    if not report.worth_a_look:
        yield "No diff stands out by its size, its retries or its changes to tests."
    for suggestion in report.worth_a_look:
        yield Heading(f"{suggestion.task}: {suggestion.title}", 3)
        yield Items(suggestion.reasons)
        if suggestion.diff:
            yield Folded(f"git show {suggestion.commit[:10]}", Code(suggestion.diff, is_diff=True))


def _verification(landed: Landed) -> str:
    reviewer = f"review by {landed.judged_by.model}" if landed.judged_by else "review"
    return ", ".join(reviewer if way == "review" else way for way in landed.verified)


def _size(landed: Landed) -> str:
    return "" if landed.added is None else f"+{landed.added:,} -{landed.removed:,}"


def _share(share: Share) -> str:
    percent = f" ({share.count / share.of:.0%})" if share.of else ""
    return f"{share.count:,} of {share.of:,}{percent}"


def _moment(at: float, zone: tzinfo | None) -> str:
    return datetime.fromtimestamp(at, UTC).astimezone(zone).strftime("%a %Y-%m-%d %H:%M %Z")


def _money(usd: float | None) -> str:
    return "an unknown sum" if usd is None else dollars(usd)
