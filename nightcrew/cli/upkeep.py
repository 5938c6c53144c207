"""The commands that concern no one run."""

import click

from nightcrew.cli import shared
from nightcrew.cli.group import cli, finish


@cli.command()
@shared.any_bus
@click.option(
    "--older-than", metavar="AGE", help="Such as 7d, or 0. Default: NIGHTCREW_KEEP, or 30d."
)
@click.option("--dry-run", is_flag=True, help="Only show.")
@shared.as_json
def clean(nats: str | None, older_than: str | None, dry_run: bool, as_json: bool) -> None:
    """Show disk use, and remove old runs' transcripts and bundles."""
    from nightcrew.cli.commands.clean import clean

    finish(clean(nats, older_than, dry_run=dry_run, as_json=as_json), as_json)


@cli.command()
def schema() -> None:
    """Print the mission file's JSON Schema, for an editor's completion."""
    import json

    from nightcrew.project.inputs.json_schema import mission_schema

    click.echo(json.dumps(mission_schema(), indent=2))


@cli.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands and options in a shell."""
    from click.shell_completion import get_completion_class

    script = get_completion_class(shell)
    assert script
    click.echo(script(cli, {}, "nightcrew", "_NIGHTCREW_COMPLETE").source())
