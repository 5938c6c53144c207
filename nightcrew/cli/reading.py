"""The commands that read a run."""

from typing import Any

import click

from nightcrew.cli import shared
from nightcrew.cli.group import cli, finish


@cli.command()
@shared.any_bus
@shared.as_json
def runs(nats: str | None, as_json: bool) -> None:
    """List the runs on this machine, or on a NATS server."""
    from nightcrew.cli.commands.runs import runs

    finish(runs(nats, as_json), as_json)


@cli.command()
@click.argument("name", required=False)
@shared.bus
@shared.repository
def fetch(name: str | None, nats: str) -> None:
    """Bring a run's branch, as it is now, from a fleet into this clone."""
    from nightcrew.cli.commands.fetch import fetch

    finish(fetch(name, nats))


@cli.command()
@shared.named_run
@shared.as_json
@shared.forge
def status(name: str | None, nats: str | None, as_json: bool, forge: bool) -> None:
    """Say where a run stands."""
    from nightcrew.cli.commands.read import status

    finish(status(name, nats, as_json, forge), as_json)


@cli.command()
@click.argument("task")
@shared.one_run
def show(task: str, name: str | None, nats: str | None) -> None:
    """Show a task's attempts, transcripts, diffs and verdicts.

    TASK is a task's id or one of its paths, a job's id, or "plan".
    """
    from nightcrew.cli.commands.read import show

    finish(show(name, nats, task))


@cli.command()
@shared.named_run
@click.option("--task", help="Only what concerns this task.")
@click.option(
    "--role",
    type=click.Choice(["planner", "worker", "judge", "shadow"]),
    help="Only what this role did.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing while the run goes on.")
def logs(**options: Any) -> None:
    """Print what has happened in a run, in order."""
    from nightcrew.cli.commands.read import logs

    finish(logs(**options))


@cli.command()
@shared.named_run
def export(name: str | None, nats: str | None) -> None:
    """Print a run's goal, progress, decisions and budget as Markdown."""
    from nightcrew.cli.commands.read import export

    finish(export(name, nats))
