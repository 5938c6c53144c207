"""The commands that are one role each."""

from pathlib import Path
from typing import Any

import click

from nightcrew.cli import shared
from nightcrew.cli.group import cli, finish


def _add_role(role: str) -> None:
    @cli.command(role, help=f"Be a {role} for every run on a NATS server.")
    @shared.bus
    @click.option("--slots", type=click.IntRange(1), default=4, help="Jobs worked on at once.")
    @click.option(
        "--drain",
        type=click.FloatRange(0),
        default=25.0,
        metavar="SECONDS",
        help="On SIGTERM, how long to wait for model replies that are on their way.",
    )
    @click.option(
        "--models",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="The only models, and the most of this host, that missions may use.",
    )
    @click.option(
        "--least-sandbox",
        type=click.Choice(["none", "landlock", "bubblewrap"]),
        help="Refuse missions that ask for less. Default: landlock with --models, else none.",
    )
    @click.option(
        "--metrics-port",
        type=click.IntRange(1, 65535),
        help="Serve /metrics, /readyz and /healthz here.",
    )
    @click.option("--metrics-host", default="127.0.0.1", help="The address to serve them on.")
    # How `run` learns what its own processes do.
    @click.option("--meters-file", type=click.Path(path_type=Path), hidden=True)
    def command(**options: Any) -> None:
        from nightcrew.cli.commands.role import main

        finish(main(role, **options))

    if role == "judge":
        words = "Gate runs and probes at once. Default: a quarter of --slots."
        command.params.append(click.Option(["--gate-slots"], type=click.IntRange(1), help=words))


for _role in ("planner", "worker", "judge"):
    _add_role(_role)
