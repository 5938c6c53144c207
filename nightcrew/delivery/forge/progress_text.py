"""What `progress.py` has read, in words."""

from collections.abc import Sequence

from common.base.text import one_line
from nightcrew.delivery.forge.progress import Progress
from nightcrew.views.report.outline import Block, Heading, Items, Table

HEADS = ("State", "CI", "Conflicts")


def cells(progress: Progress) -> tuple[str, str, str]:
    """One for each of `HEADS`."""
    state, conflicts = one_line(progress.state), progress.conflicts or ""
    if progress.error and not (progress.ci or conflicts):
        state += " when last seen"
    return (
        state,
        progress.ci or "not read",
        "not known yet" if conflicts == "unknown" else conflicts,
    )


def line(progress: Progress) -> str:
    state, ci, conflicts = cells(progress)
    facts = f"{state}, CI: {ci}" + (f", conflicts: {conflicts}" if conflicts else "")
    return f"Pull request: {one_line(progress.url, 500)} ({facts})" + (
        f"\n  {progress.error}" if progress.error else ""
    )


def section(found: Sequence[Progress]) -> list[Block]:
    """For the report."""
    heading = Heading("Pull requests")
    if not found:
        return [heading, "The run has none."]
    table = Table(("Pull request", *HEADS), [(one_line(p.url, 500), *cells(p)) for p in found])
    errors = list(dict.fromkeys(p.error for p in found if p.error))
    return [heading, table, Items(errors)] if errors else [heading, table]
