"""The `nightcrew` command itself, and how each of its commands ends."""

import sys
from collections.abc import Coroutine
from typing import Any, NoReturn

import click

from common.base.text import printable


def finish(work: Coroutine[Any, Any, int | None], as_json: bool = False) -> NoReturn:
    import uvloop

    from common.base.errors import NightcrewError
    from nightcrew.host import screen

    try:
        code = uvloop.run(work) or 0
    except BrokenPipeError:
        raise  # Click ends quietly on this, as a command before `| head` should.
    except (NightcrewError, OSError) as error:
        screen.say(f"Error: {error}")
        if as_json:
            from nightcrew.views.text.summary import without_a_run

            screen.show_json(without_a_run("refused", printable(str(error))))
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
        from nightcrew.host import screen
        from nightcrew.views.text import summary

        screen.show_json(summary.without_a_run(status, reason))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="nightcrew")
def cli() -> None:
    """Planners, workers and judges that finish coding goals too big for one agent."""
