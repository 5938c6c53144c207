"""The commands that weigh up a run: its report, and its judges."""

from pathlib import Path
from typing import Any

import click

from nightcrew.cli import shared
from nightcrew.cli.group import cli, finish


@cli.command()
@shared.named_run
@click.option(
    "--model",
    "labels",
    multiple=True,
    required=True,
    metavar="MODEL",
    help="A judge to try. Repeat it to compare.",
)
@click.option(
    "--models",
    "tables",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="More [models.X] tables. Default: those of nightcrew.toml.",
)
@click.option("--usd", type=click.FloatRange(0, 1e9), help="The most to spend. Default 5.")
@click.option("--tokens", type=click.IntRange(0), help="The most tokens to use.")
@click.option("--limit", type=click.IntRange(1), default=100, help="The most changes to try.")
@click.option("--workers", type=click.IntRange(1), default=4, help="Changes reviewed at once.")
@click.option(
    "--guide",
    "guides",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="A guide to try in place of the run's. Repeat it for several.",
)
@click.option(
    "--ask/--no-ask",
    "asking",
    default=None,
    help="Ask you about the changes on which the judges disagree. Default: at a terminal.",
)
@shared.as_json
def rejudge(name: str | None, nats: str | None, as_json: bool, **options: Any) -> None:
    """Replay a run's changes before other judge models, and score them."""
    from nightcrew.cli.commands.rejudge import rejudge

    finish(rejudge(name, nats, as_json=as_json, **options), as_json)


@cli.command()
@click.argument("task")
@click.argument("word", type=click.Choice(["good", "bad", "clear"], case_sensitive=False))
@click.option("--attempt", type=click.IntRange(1), help="Default: the task's latest change.")
@click.option("--planted", is_flag=True, help="Mark its copy with the fault that rejudge plants.")
@click.option("--reason", default="", help="Why, for the record.")
@shared.one_run
def mark(task: str, word: str, name: str | None, nats: str | None, **which: Any) -> None:
    """Say whether a task's change is good or bad, for rejudge to score judges by."""
    from nightcrew.runs.campaigns.steering import give_to
    from nightcrew.runs.marks import mark

    good = {"good": True, "bad": False}.get(word)
    finish(give_to(name, nats, lambda state, _: mark(state, task, good, **which)))


@cli.command()
@shared.named_run
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "json", "html"]),
    help="Default: by the suffix of --output, else markdown.",
)
@click.option("--json", "as_json", is_flag=True, help="Short for --format json.")
@click.option("--html", "as_html", is_flag=True, help="Short for --format html.")
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Write it here, and not to stdout.",
)
@shared.forge
def report(form: str | None, as_json: bool, as_html: bool, **options: Any) -> None:
    """Say what needs you, what landed, what it cost, and which diffs to read."""
    from nightcrew.cli.commands.report import report

    asked = {form, "json" * as_json, "html" * as_html} - {None, ""}
    if len(asked) > 1:
        raise click.UsageError("Choose one format.")
    form = next(iter(asked), None)
    finish(report(form=form, **options), form == "json")
