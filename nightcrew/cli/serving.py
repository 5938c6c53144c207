"""The command that stays up, and the one that shows what it has started."""

from pathlib import Path
from typing import Any

import click

from nightcrew.cli import shared
from nightcrew.cli.group import cli, finish


@cli.command()
@click.argument("files", metavar="[MISSION_FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8642, help="Default 8642. 0 takes a free one."
)
@click.option(
    "--host",
    default="127.0.0.1",
    help="The address to listen on. Beyond loopback it needs NIGHTCREW_DASHBOARD_TOKEN and "
    "--allow-host.",
)
@click.option(
    "--allow-host",
    "allowed",
    multiple=True,
    metavar="NAME",
    help="A host name by which people reach it. May be repeated.",
)
@shared.any_bus
@click.option("--fds", type=(int, int), hidden=True)
@click.option("--order", type=click.Path(path_type=Path), hidden=True)
def serve(order: Path | None, **options: Any) -> None:
    """Serve the dashboard, and run each mission file as its [schedule] says.

    A folder stands for the *.toml files in it.
    """
    if order:
        from nightcrew.server.schedule.window_main import fire

        finish(fire(order))
    from nightcrew.cli.commands.serve import serve

    finish(serve(**options))


@cli.command()
@click.argument("mission", metavar="[FILE_OR_NAME]", default=shared.MISSION_FILE)
@click.option("--resume", metavar="WINDOW", help="Have `serve` take this window up again.")
@click.option("--last", type=click.IntRange(1), default=50, help="How many to list. Default 50.")
@shared.any_bus
@shared.as_json
def windows(mission: str, as_json: bool, **options: Any) -> None:
    """List a served mission's windows, and what came of each."""
    from nightcrew.cli.commands.windows import windows

    finish(windows(mission, as_json=as_json, **options), as_json)
