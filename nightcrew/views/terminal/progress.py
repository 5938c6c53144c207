"""Shows a run as it goes: a live view on a terminal, and plain lines elsewhere."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import IO

import msgspec

from common.base import background
from common.base.masking import known_secrets
from common.domain.fold.replay import Listener
from common.domain.protocol.events import Event
from common.domain.state.state import State
from nightcrew import api
from nightcrew.host import own_command, screen
from nightcrew.views.text.narration import narrate
from nightcrew.views.text.waiting import waiting

FRAME_SECONDS = 0.2
# A run that gets no further says why after this long, and again whenever the wait has doubled.
SILENT_SECONDS = 60.0


def _print_lines(state: State, event: Event, at: float) -> None:
    for line in narrate(state, event):
        if line.weight != "detail":
            screen.say(f"{time.strftime('%H:%M:%S', time.localtime(at))} {line}")


def _pass_on(file: IO[bytes], state: State, event: Event, at: float) -> None:
    for line in narrate(state, event):
        row, text = state.tasks.rows.get(line.task or ""), known_secrets().mask(line.text)
        label, repository = row.label if row else None, state.run_spec.repository or None
        told = api.Event(at, type(event).__name__, text, line.task, label, repository)
        file.write(msgspec.json.encode(told) + b"\n")


async def _tell_of_waits(current: Callable[[], State | None]) -> None:
    since, patience = 0.0, SILENT_SECONDS
    while True:
        await asyncio.sleep(1)
        if state := current():
            if state.progressed != since:
                since, patience = state.progressed, SILENT_SECONDS
            if time.time() - since > patience and (words := waiting(state, time.time())):
                screen.say(words)
                patience = 2 * (time.time() - since)


@asynccontextmanager
async def showing_progress(
    current: Callable[[], State | None], *, alone: bool = True
) -> AsyncIterator[Listener]:
    """Only a run that has the terminal to itself gets the live view."""
    telling = background.running(_tell_of_waits(current), "telling of waits")
    async with telling, _showing_events(current, alone) as listener:
        yield listener


@asynccontextmanager
async def _showing_events(
    current: Callable[[], State | None], alone: bool
) -> AsyncIterator[Listener]:
    if path := os.environ.get(own_command.EVENTS_VARIABLE):
        with open(path, "ab", buffering=0) as file:
            yield partial(_pass_on, file)
        return
    if not (alone and sys.stderr.isatty()):
        yield _print_lines
        return

    from rich.console import Console
    from rich.live import Live

    from nightcrew.views.terminal.live import Panel

    # While it is on, `Live` puts whatever is written to stderr above itself.
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:

        async def draw() -> None:
            panel = Panel()
            while True:
                if state := current():
                    live.update(panel.render(state, time.time(), console.height), refresh=True)
                await asyncio.sleep(FRAME_SECONDS)

        async with background.running(draw(), "the live view"):
            yield _print_lines
