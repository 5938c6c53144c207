"""Continues runs that a person started on this machine, as `nightcrew run` would."""

import asyncio
import time
from collections.abc import Callable

from common.base.errors import NightcrewError
from common.base.home import home
from common.base.text import clip
from nightcrew.host import own_command
from nightcrew.host.child import Child, how
from nightcrew.host.folder import RunFolder
from nightcrew.project.launch import Launch
from nightcrew.server.dashboard.parent import Parent
from nightcrew.server.http.address import TOKEN_VARIABLE

LOOK_SECONDS, REAP_SECONDS = 0.05, 0.5
# After this the page is told that the run is still starting, as when a fetch is slow.
START_SECONDS = 30.0
STOP_SECONDS = 20.0


class Launcher:
    def __init__(self, parent: Parent | None) -> None:
        self._parent = parent
        self._children: dict[RunFolder, tuple[Child, asyncio.Task[int]]] = {}
        self._starting: set[RunFolder] = set()

    def busy(self) -> bool:
        return any(map(self.has, (*self._children, *self._starting)))

    def has(self, folder: RunFolder) -> bool:
        """Whether the run is on its way, or is going as a child of this process."""
        child = self._children.get(folder)
        return folder in self._starting or (child is not None and not child[1].done())

    async def launch(self, folder: RunFolder, last: Launch) -> bool:
        """False if the run has not begun yet. Raises if it will not."""
        deadline = time.monotonic() + START_SECONDS

        def begun() -> bool:
            now = Launch.of(folder)
            return now is not None and now.at != last.at

        async def wait_while(alive: Callable[[], bool]) -> None:
            while alive() and not begun() and time.monotonic() < deadline:
                await asyncio.sleep(LOOK_SECONDS)

        self._starting.add(folder)
        try:
            # The person's own command goes on with the run, unless it is just leaving.
            if (parent := self._parent) and parent.runs(folder):
                parent.continued = True
                await wait_while(lambda: parent.alive)
                if parent.alive or begun():
                    parent.continued &= not begun()
                    return begun()
            child = self._start(folder, last)
            await wait_while(lambda: child.poll() is None)
            if (code := child.poll()) is not None and not begun():
                del self._children[folder]
                raise NightcrewError(_complaint(child, code))
            return begun()
        finally:
            self._starting.discard(folder)

    async def close(self) -> None:
        """What is finished is kept, as after Ctrl-C."""
        await asyncio.gather(*(child.stop(STOP_SECONDS) for child, _ in self._children.values()))

    def _start(self, folder: RunFolder, last: Launch) -> Child:
        env = last.environment() | {"NIGHTCREW_HOME": str(home())}
        env.pop(TOKEN_VARIABLE, None)
        (log := folder.path / "logs/run.log").write_bytes(b"")
        child = Child([*own_command.COMMAND, "run", "--continue", folder.path], log, env=env)
        self._children[folder] = child, asyncio.create_task(child.wait(REAP_SECONDS))
        return child


def _complaint(child: Child, code: int) -> str:
    _, found, error = child.log.read_text(errors="replace").partition("Error: ")
    return clip(error.strip(), 2000) if found and code == 2 else f"It ended with {how(code)}."
