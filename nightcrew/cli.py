"""The command line. Each command imports its code when it runs, which keeps `--help` quick."""

import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

MISSION_FILE = "nightcrew.toml"

_file = click.argument("file", default=MISSION_FILE, type=click.Path(path_type=Path))
_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object on stdout.")
_fresh = click.option("--fresh", is_flag=True, help="Set the earlier run aside and start anew.")
_pilot = click.option(
    "--pilot",
    type=click.IntRange(1),
    metavar="N",
    help="Do a sample of N tasks, then stop and estimate the rest.",
)
_bus = click.option("--nats", metavar="URL", required=True, help="The NATS server.")
_any_bus = click.option("--nats", metavar="URL", help="Look on this server, not on this machine.")


def _one_run(command: F) -> F:
    named = click.option("--run", "name", metavar="NAME", help="Default: this folder's run.")
    return named(_any_bus(command))


def _finish(work: Coroutine[Any, Any, int | None], as_json: bool = False) -> NoReturn:
    import asyncio

    from common.errors import NightcrewError
    from nightcrew.views import screen

    try:
        code = asyncio.run(work) or 0
    except BrokenPipeError:
        raise  # Click ends quietly on this, as a command before `| head` should.
    except (NightcrewError, OSError) as error:
        screen.fail(str(error), as_json)
        code = 2
    sys.exit(code)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Click would turn Ctrl-C into exit code 1, which here means that a run has ended."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            _keep_json_promise("interrupted", "interrupted at the start")
            sys.exit(130)
        except click.UsageError as error:
            _keep_json_promise("refused", error.format_message())
            raise


def _keep_json_promise(status: str, reason: str) -> None:
    if "--json" in sys.argv:
        from nightcrew.views import screen, summary

        screen.show_json(summary.without_a_run(status, reason))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nightcrew")
def cli() -> None:
    """Planners, workers and judges that finish coding goals too big for one agent."""


@cli.command()
@_file
def init(file: Path) -> None:
    """Write a mission file that fits this repository."""
    from nightcrew.commands.init import init

    _finish(init(file))


@cli.command()
@_file
def check(file: Path) -> None:
    """Validate a mission, try its gate and list its tasks. Spends nothing."""
    from nightcrew.commands.check import check

    _finish(check(file))


@cli.command()
@_file
@click.option("--workers", type=click.IntRange(1), default=4, help="Tasks worked on at once.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), help="Serve /metrics here.")
@_json
@_fresh
@_pilot
def run(file: Path, as_json: bool, **options: Any) -> None:
    """Start a run on this machine, or resume it."""
    from nightcrew.commands.run import run

    _finish(run(file, as_json=as_json, **options), as_json)


@cli.command()
@_file
@_bus
@click.option("--wait", is_flag=True, help="Follow the run, and bring its branch here.")
@_json
@_fresh
@_pilot
def submit(file: Path, as_json: bool, **options: Any) -> None:
    """Hand a mission to the processes on a NATS server, or resume it there."""
    from nightcrew.commands.submit import submit

    _finish(submit(file, as_json=as_json, **options), as_json)


def _add_role(role: str) -> None:
    @cli.command(role, help=f"Be a {role} for every run on a NATS server.")
    @_bus
    @click.option("--slots", type=click.IntRange(1), default=4, help="Jobs worked on at once.")
    @click.option(
        "--drain",
        type=click.FloatRange(0),
        default=25.0,
        metavar="SECONDS",
        help="On SIGTERM, how long to wait for model replies that are on their way.",
    )
    def command(nats: str, slots: int, drain: float) -> None:
        from nightcrew.commands.role import serve

        _finish(serve(role, nats, slots, drain))


for _role in ("planner", "worker", "judge"):
    _add_role(_role)


@cli.command()
@click.argument("name", required=False)
@_any_bus
@_json
def status(name: str | None, nats: str | None, as_json: bool) -> None:
    """Say where a run stands."""
    from nightcrew.commands.read import status

    _finish(status(name, nats, as_json), as_json)


@cli.command()
@click.argument("task")
@_one_run
def show(task: str, name: str | None, nats: str | None) -> None:
    """Show a task's attempts, transcripts, diffs and verdicts.

    TASK is a task's id or one of its paths, a job's id, or "plan".
    """
    from nightcrew.commands.read import show

    _finish(show(name, nats, task))


@cli.command()
@click.argument("name", required=False)
@_any_bus
@click.option("--task", help="Only what concerns this task.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing while the run goes on.")
def logs(name: str | None, nats: str | None, task: str | None, follow: bool) -> None:
    """Print what has happened in a run, in order."""
    from nightcrew.commands.read import logs

    _finish(logs(name, nats, task, follow))


@cli.command()
@click.argument("name", required=False)
@_any_bus
def export(name: str | None, nats: str | None) -> None:
    """Print a run's goal, progress, decisions and budget as Markdown."""
    from nightcrew.commands.read import export

    _finish(export(name, nats))


@cli.command()
@click.argument("name", required=False)
@_any_bus
def pause(name: str | None, nats: str | None) -> None:
    """Land what is finished, then stop. `run` resumes."""
    from nightcrew.commands.steer import pause

    _finish(pause(name, nats))


@cli.command()
@click.argument("name", required=False)
@_any_bus
def cancel(name: str | None, nats: str | None) -> None:
    """End a run. What has landed stays on its branch."""
    from nightcrew.commands.steer import cancel

    _finish(cancel(name, nats))


@cli.command()
@click.argument("tasks", nargs=-1)
@click.option("--failed", "--all", is_flag=True, help="All that did not land. The default.")
@click.option("--cause", help="Only those that failed with this cause, such as gate.")
@_one_run
def retry(
    tasks: tuple[str, ...], failed: bool, cause: str | None, name: str | None, nats: str | None
) -> None:
    """Reopen tasks that did not land."""
    from nightcrew.commands.steer import retry

    if tasks and failed:
        raise click.UsageError("Give either tasks or --failed.")
    _finish(retry(name, nats, tasks, cause))


@cli.command()
@click.argument("subjects", nargs=-1, metavar="[plan | TASK]...")
@click.option("--all", "everything", is_flag=True, help="All that waits for approval.")
@click.option("--deny", is_flag=True, help="Refuse it instead.")
@click.option("--reason", default="", help="Why, for the record.")
@_one_run
def approve(name: str | None, nats: str | None, **ruling: Any) -> None:
    """Approve a plan, or a change to guarded paths."""
    from nightcrew.commands.steer import approve

    _finish(approve(name, nats, **ruling))


@cli.command()
@click.argument("task")
@click.argument("text")
@_one_run
def answer(task: str, text: str, name: str | None, nats: str | None) -> None:
    """Answer an agent's question."""
    from nightcrew.commands.steer import answer

    _finish(answer(name, nats, task, text))


@cli.command()
@click.argument("commit", required=False)
@_one_run
def rollback(commit: str | None, name: str | None, nats: str | None) -> None:
    """Take the branch back to an earlier gated state, or list those states."""
    from nightcrew.commands.history import rollback

    _finish(rollback(name, nats, commit))


@cli.command()
@_file
@_any_bus
def rebase(file: Path, nats: str | None) -> None:
    """Move a run onto the commit that its repo.base names now."""
    from nightcrew.commands.history import rebase

    _finish(rebase(file, nats))


@cli.command()
@click.option("--delete", "doomed", multiple=True, metavar="ID", help="Forget this lesson.")
@click.option("--clear", is_flag=True, help="Forget them all.")
def lessons(doomed: tuple[str, ...], clear: bool) -> None:
    """List or delete what earlier tasks taught about this repository."""
    from nightcrew.commands.lessons import lessons

    _finish(lessons(doomed, clear))
