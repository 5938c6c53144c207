"""The commands that steer a run."""

from pathlib import Path
from typing import Any

import click

from nightcrew.cli import shared
from nightcrew.cli.group import cli, finish


@cli.command()
@shared.named_run
def pause(name: str | None, nats: str | None) -> None:
    """Land what is finished, then stop. `run` resumes."""
    from nightcrew.runs.campaigns.steering import give_to
    from nightcrew.runs.steering import pause

    finish(give_to(name, nats, pause, "pause"))


@cli.command()
@click.argument("name", required=False)
@shared.bus
@shared.repository
def resume(name: str | None, nats: str) -> None:
    """Set a stopped run on a fleet going again, with the mission that it has."""
    from nightcrew.runs.campaigns.steering import give_to
    from nightcrew.runs.steering import resume

    finish(give_to(name, nats, lambda state, _: resume(state), "resume"))


@cli.command()
@shared.named_run
def cancel(name: str | None, nats: str | None) -> None:
    """End a run. What has landed stays on its branch."""
    from nightcrew.runs.campaigns.steering import give_to
    from nightcrew.runs.steering import cancel

    finish(give_to(name, nats, lambda state, _: cancel(state), "cancel"))


@cli.command()
@click.argument("tasks", nargs=-1)
@click.option("--failed", "--all", is_flag=True, help="All that did not land. The default.")
@click.option("--cause", help="Only those that failed with this cause, such as gate.")
@shared.one_run
def retry(
    tasks: tuple[str, ...], failed: bool, cause: str | None, name: str | None, nats: str | None
) -> None:
    """Reopen tasks that did not land."""
    from nightcrew.runs.campaigns.steering import Waiting, give_to
    from nightcrew.runs.steering import require_cause, retry

    async def reopen() -> None:
        require_cause(cause)
        to_all: Waiting | None = None if tasks else "nothing" if cause else "release"
        await give_to(name, nats, lambda state, _: retry(state, tasks, cause), to_all)

    if tasks and failed:
        raise click.UsageError("Give either tasks or --failed.")
    finish(reopen())


@cli.command()
@click.argument("subjects", nargs=-1, metavar="[plan | TASK]...")
@click.option("--all", "everything", is_flag=True, help="All that waits for approval.")
@click.option("--deny", is_flag=True, help="Refuse it instead.")
@click.option("--reason", default="", help="Why, for the record.")
@shared.one_run
def approve(name: str | None, nats: str | None, **ruling: Any) -> None:
    """Approve a plan, or a change to guarded paths."""
    from nightcrew.runs.campaigns.steering import Waiting, give_to
    from nightcrew.runs.steering import approve

    # A task's id means another task in each repository.
    everywhere = set(ruling["subjects"]) == {"plan"} or (
        ruling["everything"] and not ruling["subjects"]
    )
    to_all: Waiting | None = "nothing" if everywhere else None
    finish(give_to(name, nats, lambda state, _: approve(state, **ruling), to_all))


@cli.command()
@click.argument("task")
@click.argument("text")
@shared.one_run
def answer(task: str, text: str, name: str | None, nats: str | None) -> None:
    """Answer an agent's question."""
    from nightcrew.runs.campaigns.steering import give_to
    from nightcrew.runs.steering import answer

    finish(give_to(name, nats, lambda state, _: answer(state, task, text)))


@cli.command()
@click.argument("tasks", nargs=-1, required=True)
@shared.one_run
def drop(tasks: tuple[str, ...], name: str | None, nats: str | None) -> None:
    """Take landed tasks off the branch, through the gate."""
    from nightcrew.runs.campaigns.steering import give_to
    from nightcrew.runs.steering import drop

    finish(give_to(name, nats, lambda state, _: drop(state, tasks)))


@cli.command()
@click.argument("commit", required=False)
@shared.one_run
def rollback(commit: str | None, name: str | None, nats: str | None) -> None:
    """Take the branch back to an earlier gated state, or list those states."""
    from nightcrew.cli.commands.history import rollback

    finish(rollback(name, nats, commit))


@cli.command()
@shared.mission_file
@shared.one_run
def rebase(file: Path, nats: str | None, name: str | None) -> None:
    """Move a run onto the commit that its repo.base names now."""
    from nightcrew.cli.commands.history import rebase

    finish(rebase(file, nats, name))


@cli.command()
@click.option("--delete", "doomed", multiple=True, metavar="ID", help="Forget this lesson.")
@click.option("--clear", is_flag=True, help="Forget them all.")
def lessons(doomed: tuple[str, ...], clear: bool) -> None:
    """List or delete what earlier tasks taught about this repository."""
    from nightcrew.cli.commands.lessons import lessons

    finish(lessons(doomed, clear))


@cli.command()
@shared.mission_file
@shared.one_run
def reload(file: Path, nats: str | None, name: str | None) -> None:
    """Apply an edit of the mission, such as another judge.model, to its run in mid-course."""
    from nightcrew.cli.commands.reload import reload

    finish(reload(file, nats, name))


@cli.command()
@shared.named_run
@click.option("--ack", "keys", multiple=True, metavar="KEY", help="Record that you have seen this.")
@click.option("--ack-all", "everything", is_flag=True, help="Record that you have seen them all.")
@click.option("--schedule", "served", is_flag=True, help="Those of the mission's schedule instead.")
@shared.as_json
def notifications(name: str | None, nats: str | None, as_json: bool, **options: Any) -> None:
    """List a run's notifications and how far each has come, or acknowledge them."""
    from nightcrew.cli.commands.notifications import notifications

    finish(notifications(name, nats, as_json=as_json, **options), as_json)
