"""The commands that start a run."""

import os
from pathlib import Path
from typing import Any

import click

from nightcrew.cli import shared
from nightcrew.cli.group import cli, finish


@cli.command()
@shared.mission_file
@click.option(
    "--agent", metavar="NAME", help="Make this program the worker: claude, codex or aider."
)
def init(file: Path, agent: str | None) -> None:
    """Write a mission file that fits this repository."""
    from nightcrew.cli.commands.init import init

    finish(init(file, agent))


@cli.command()
@shared.mission_file
@click.option("--call-models", is_flag=True, help="Also make one small, paid call to each model.")
@click.option("--nats", metavar="URL", help="Try it on the fleet at this server, not here.")
def check(file: Path, call_models: bool, nats: str | None) -> None:
    """Validate a mission, try its gate and list its tasks. Spends nothing unless asked to."""
    from nightcrew.cli.commands.check import check

    finish(check(file, call_models=call_models, nats=nats))


@cli.command()
@shared.mission_file
@click.option("--workers", type=click.IntRange(1), default=4, help="Tasks worked on at once.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve /metrics here.")
@click.option(
    "--dashboard",
    type=click.IntRange(0, 65535),
    is_flag=False,
    flag_value=0,
    metavar="[PORT]",
    help="Serve the dashboard for this run. Default: any free port.",
)
@shared.as_json
@shared.fresh
@shared.pilot
@click.option("--continue", "folder", type=click.Path(path_type=Path), hidden=True)
def run(file: Path, as_json: bool, folder: Path | None, **options: Any) -> None:
    """Start a run on this machine, or resume it."""
    from common.bus import access
    from nightcrew.cli.commands.run import continue_run, run
    from nightcrew.host.local_roles import prefork, supervisor

    os.environ[access.PRIVATE] = "1"
    prefork.prepare(supervisor.ROLES, cli)
    finish(continue_run(folder) if folder else run(file, as_json=as_json, **options), as_json)


@cli.command()
@shared.mission_file
@shared.bus
@click.option("--wait", is_flag=True, help="Follow the run, and bring its branch here.")
@click.option("--run", "name", metavar="NAME", help="Resume this run, and give it this mission.")
@shared.as_json
@shared.fresh
@shared.pilot
def submit(file: Path, as_json: bool, **options: Any) -> None:
    """Hand a mission to the processes on a NATS server, or resume it there."""
    from nightcrew.cli.commands.submit import submit

    finish(submit(file, as_json=as_json, **options), as_json)
