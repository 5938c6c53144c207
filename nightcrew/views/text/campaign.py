"""The summary of a campaign, and its one table. All is made from its runs' JSON summaries."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from common.base.text import count, dollars, one_line
from common.domain.state.phases import DELIVERED, UNFINISHED
from nightcrew.views.text.markup import columns
from nightcrew.views.text.summary import without_a_run

Facts = dict[str, Any]

NOT_STARTED = "it has not had its turn"
# The first of these that any repository has is the campaign's.
_STATUSES = ("running", "stopped", "interrupted", "incomplete", "refused", "cancelled", "succeeded")
_TOTALS = ("gate_runs", "probe_runs", "redos")
_USAGE = ("model_calls", "input_tokens", "output_tokens", "usd")
_REASONS_SHOWN = 50


def repositories(number: int) -> str:
    return f"{number:,} {'repository' if number == 1 else 'repositories'}"


def campaign_summary(name: str, rows: Sequence[Facts]) -> Facts:
    statuses = Counter(row["status"] for row in rows)
    first = min(statuses, key=_STATUSES.index, default="stopped")
    status = {"interrupted": "stopped", "refused": "incomplete"}.get(first, first)
    labels = Counter(map(_status, rows))
    tally = ", ".join(f"{number:,} {label}" for label, number in labels.most_common())
    stops = Counter(filter(None, (row.get("stopped_by") for row in rows)))
    return without_a_run(status, f"Of {repositories(len(rows))}: {tally}") | {
        "run": name,
        **{key: sum(row[key] for row in rows) for key in _TOTALS},
        "usage": {key: round(sum(row["usage"][key] for row in rows), 8) for key in _USAGE},
        "findings": _findings(rows),
        "stopped_by": next((kind for kind, _ in stops.most_common()), None),
        "repositories": [row | {"run": name} for row in rows],
    }


def _findings(rows: Sequence[Facts]) -> list[Facts]:
    """Those of a repository that has not been looked at again count as they were."""
    before, after = Counter[str](), Counter[str]()
    for found in (found for row in rows for found in row.get("findings", ())):
        before[found["rule"]] += found["before"]
        after[found["rule"]] += found["before"] if found["after"] is None else found["after"]
    return [{"rule": rule, "before": before[rule], "after": after[rule]} for rule in before]


def table(rows: Sequence[Facts]) -> tuple[list[str], list[list[str]]]:
    """The heads and the cells. A column that no repository has anything in is left out."""
    cells = [_cells(row) for row in rows]
    heads = [head for head in _cells({}) if any(one[head] for one in cells)]
    return heads, [[one_line(one[head], 500) for head in heads] for one in cells]


def _cells(row: Facts) -> dict[str, str]:
    tasks = task_states([row])
    total, pulls = tasks.total() - tasks["split"], row.get("pull_requests", ())
    findings, usd = _findings([row]), row.get("usage", {}).get("usd")
    unfinished = sum(tasks[label] for label in UNFINISHED)

    def of_pulls(key: str) -> str:
        return ", ".join(dict.fromkeys(str(pull[key]) for pull in pulls if pull.get(key)))

    return {
        "Repository": row.get("repository", ""),
        "Status": _status(row) if row else "",
        "Done": f"{sum(tasks[label] for label in DELIVERED):,} of {total:,}" if total else "",
        "Failed": f"{unfinished:,}" if unfinished else "",
        "Findings": " to ".join(
            f"{sum(found[key] for found in findings):,}" for key in ("before", "after") if findings
        ),
        "Cost": dollars(usd) if usd else "",
        "Head": row["head"][:10] if row.get("head") != row.get("base") else "",
        "Pull request": of_pulls("url"),
        "State": of_pulls("state"),
        "CI": of_pulls("ci"),
        "Conflicts": of_pulls("conflicts"),
    }


def task_states(rows: Iterable[Facts]) -> Counter[str]:
    """A run may plan its tasks before it is refused. They have not failed."""
    return Counter(
        task["state"] for row in rows for task in row.get("tasks", ()) if row["status"] != "refused"
    )


def _status(row: Facts) -> str:
    if row["reason"] == NOT_STARTED:
        return "not started"
    return str(row["status"]) + (f" ({row['stopped_by']})" if row.get("stopped_by") else "")


def remarks(row: Facts) -> list[str]:
    """What a person should know about a repository, beyond its row."""
    is_fine = row["status"] in ("succeeded", "running") or row["reason"] == NOT_STARTED
    found = [] if is_fine else [(row["reason"] or row["status"]).partition("\n")[0]]
    if waiting := row.get("waiting"):
        found.append(f"{count(len(waiting), 'decision')} for you")
    found += (pull["error"] for pull in row.get("pull_requests", ()) if pull.get("error"))
    return [one_line(text, 400) for text in (*found, *row.get("warnings", ()))]


def totals(facts: Facts) -> str:
    tasks = task_states(facts["repositories"])
    del tasks["split"]
    counts = ", ".join(f"{number:,} {label}" for label, number in tasks.most_common()) or "none"
    words = f"Tasks: {counts}. {count(facts['gate_runs'], 'gate run')}."
    if findings := facts["findings"]:
        before, after = (sum(found[key] for found in findings) for key in ("before", "after"))
        words += f" Findings: {before:,} before, {after:,} after."
    if calls := facts["usage"]["model_calls"]:
        words += f" {count(calls, 'model call')}, {dollars(facts['usage']['usd'])}."
    return words


def campaign_text(facts: Facts) -> str:
    rows = facts["repositories"]
    heads, cells = table(rows)
    parts = [
        f"Run {facts['run']}: {facts['status']}. {facts['reason']}.",
        columns([[head.upper() for head in heads], *cells]),
    ]
    if needs := [f"  {row['repository']}: {text}" for row in rows for text in remarks(row)]:
        more = [f"  And {len(needs) - _REASONS_SHOWN:,} more."] * (len(needs) > _REASONS_SHOWN)
        hint = "  More on one: nightcrew status --repo REPOSITORY"
        parts.append("\n".join(["Needs you:", *needs[:_REASONS_SHOWN], *more, hint]))
    parts.append(totals(facts))
    if any(row["head"] != row["base"] for row in rows):
        parts[-1] += f"\nEach head is on the branch nightcrew/{facts['run']} of its repository."
    return "\n\n".join(parts)


def forecast(facts: Facts) -> str | None:
    """After a pilot: what all repositories would cost, if they are like those that were tried."""
    rows = [row for row in facts["repositories"] if row["status"] != "refused"]
    tried = [row["tasks"] for row in rows if row["tasks"] or row["status"] == "succeeded"]
    if not (worked := sum(task["attempts"] > 0 for tasks in tried for task in tasks)):
        return None
    expected = round(sum(map(len, tried)) / len(tried) * len(rows))
    words = (
        f"The pilot did {count(worked, 'task')} in {repositories(len(tried))}. If the others are "
        f"like those, all {len(rows):,} have about {count(expected, 'task')}"
    )
    usd = facts["usage"]["usd"]
    return words + (f", and cost about {dollars(usd / worked * expected)}." if usd else ".")
