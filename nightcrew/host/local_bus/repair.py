"""Puts right what a power cut has done to a local run's store and cache, before any use of them."""

from pathlib import Path

from common.base import files
from common.base.home import home
from common.base.text import count
from common.bus.connection import Bus
from common.bus.log import Log
from nightcrew.host import screen
from nightcrew.host.local_bus.log_copy import LogCopy


async def repair(store: Path, bus: Bus, only: str | None, *, was_killed: bool) -> None:
    """After a kill all runs are looked at, as nothing will show that kill to the next command."""
    lacking = 0
    for run in LogCopy.runs_in(store):
        if was_killed or only in (None, run):
            lacking += await LogCopy(store, Log(bus, run)).restore(thorough=was_killed)
        if was_killed:
            _drop_unwritten_objects(home() / "caches" / run)
    if lacking:
        screen.say(
            f"Warning: the store had lost records, as in a power cut: {count(lacking, 'record')} "
            "of the run's log. They are restored from its copy. If steps of jobs are lost too, "
            "those are done again, and what they cost counts both times."
        )


def _drop_unwritten_objects(cache: Path) -> None:
    """Git does not sync a loose object, which is then left empty. The bus has it too."""
    empty = [path for path in cache.glob("objects/??/*") if not path.stat().st_size]
    for path in empty:
        path.unlink()
    if empty:
        files.make_empty(str(cache / "complete"))
