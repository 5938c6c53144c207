"""The arguments and options that several commands have."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import click

F = TypeVar("F", bound=Callable[..., Any])

MISSION_FILE = "nightcrew.toml"

mission_file = click.argument("file", default=MISSION_FILE, type=click.Path(path_type=Path))
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
fresh = click.option("--fresh", is_flag=True, help="Set the earlier run aside and start anew.")
pilot = click.option(
    "--pilot",
    type=click.IntRange(1),
    metavar="N",
    help="Do a sample of N tasks, then stop and estimate the rest.",
)
bus = click.option(
    "--nats", metavar="URL", required=True, help="The NATS server, or several with commas."
)
forge = click.option(
    "--forge", is_flag=True, help="Ask the forge for each pull request's state, CI and conflicts."
)
any_bus = click.option("--nats", metavar="URL", help="Look on this server, not on this machine.")


def repository(command: F) -> F:
    """The command gets one name for both, as in `NAME:REPOSITORY`."""

    @wraps(command)
    def with_one_name(name: str | None, repo: str | None, **options: Any) -> Any:
        return command(name=f"{name or ''}:{repo}" if repo else name, **options)

    words = "With repo.each: only this repository."
    return click.option("--repo", metavar="REPOSITORY", help=words)(cast(F, with_one_name))


def named_run(command: F) -> F:
    return click.argument("name", required=False)(any_bus(repository(command)))


def one_run(command: F) -> F:
    named = click.option("--run", "name", metavar="NAME", help="Default: this folder's run.")
    return named(any_bus(repository(command)))
