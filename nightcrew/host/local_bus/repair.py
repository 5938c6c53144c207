"""Puts right what a power cut has done to a local run's store and cache, before any use of them."""

from pathlib import Path

from common.base import files
from common.base.home import home
from common.base.text import count
from common.bus.connection import Bus
from common.bus.log import Log
from nightcrew.host import screen
from nightcrew.host.local_bus.log_copy import LogCopy


async def repair(store: Path, bus: Bus, *, was_killed: bool) -> None:
    if not (run := LogCopy.run_in(store)):
        return
    if lacking := await LogCopy(store, Log(bus, run)).restore(thorough=was_killed):
        screen.say(
            f"Warning: the store had lost records, as in a power cut: {count(lacking, 'record')} "
            "of the run's log. They are restored from its copy. If steps of jobs are lost too, "
            "those are done again, and what they cost counts both times."
        )
    if was_killed:
        _drop_unwritten_objects(home() / "caches" / run)


def _drop_unwritten_objects(cache: Path) -> None:
    """Git does not sync a loose object, which is then left empty. The bus has it too."""
    empty = [path for path in cache.glob("objects/??/*") if not path.stat().st_size]
    for path in empty:
        path.unlink()
    if empty:
        files.make_empty(str(cache / "complete"))
