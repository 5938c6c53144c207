"""Takes a local run's store for one command, and starts its server."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import IO

from common.base import files
from common.base.errors import NightcrewError
from common.base.home import home
from common.bus import log as logs
from common.runtime.workspaces import worktree_root
from nightcrew.delivery.branch import Branch
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus import server
from nightcrew.project.project import Project
from nightcrew.runs.lookup import STORE_SECONDS
from nightcrew.runs.session import Session
from nightcrew.runs.submissions import stem_of

# Long enough for the server to be restarted, with a large store.
PATIENCE_SECONDS = 120.0


@dataclass(frozen=True, slots=True)
class LocalStore:
    folder: RunFolder
    server: server.Server
    session: Session
    # Unless the run begins, these leave all as it was, an earlier run included.
    undo: ExitStack


@asynccontextmanager
async def open_store(project: Project, *, fresh: bool) -> AsyncIterator[LocalStore]:
    worktree_root.sweep()
    files.require_space(home())
    folder = RunFolder.of(project.repository, project.mission.name)
    folder.create(project.repository, project.mission.name)
    if folder.member_id:
        if folder.store.exists() and (not fresh or folder.is_claimed()):
            raise NightcrewError(
                f"The run {folder.name} here is one of a mission over many repositories. Resume "
                "that mission, or give this one another name. Once that has stopped, --fresh "
                "takes this repository out of it."
            )
        folder.leave()
    async with AsyncExitStack() as stack:
        held, undo = await own(folder, stack), stack.enter_context(ExitStack())
        if fresh:
            _set_aside(project, folder, undo)
        if not folder.store.exists():
            undo.callback(files.remove, folder.store)
        private = await stack.enter_async_context(server.serving(folder, held))
        bus = await stack.enter_async_context(private.connected(PATIENCE_SECONDS))
        new_id = f"{stem_of(project.mission.name, str(project.repository.git_dir))}-1"
        session = Session(bus, next(iter(await logs.runs(bus)), new_id), project, folder)
        yield LocalStore(folder, private, session, undo)


async def own(folder: RunFolder, stack: AsyncExitStack) -> IO[bytes]:
    """Become the run's only supervisor, and return the lock on its store."""
    busy = f"The run {folder.name} is going already. Follow it with `nightcrew logs --follow`."
    stuck = f"Another process has held {folder.store} for a minute. End it."
    stack.enter_context(await _take(lambda: files.try_lock(folder.path / "run.lock"), 1, busy))
    return stack.enter_context(await _take(lambda: server.lock_store(folder), STORE_SECONDS, stuck))


async def _take(attempt: Callable[[], IO[bytes] | None], seconds: float, refusal: str) -> IO[bytes]:
    deadline = time.monotonic() + seconds
    while not (held := attempt()):
        if time.monotonic() > deadline:
            raise NightcrewError(refusal)
        await asyncio.sleep(0.02)
    return held


def _set_aside(project: Project, folder: RunFolder, undo: ExitStack) -> None:
    branch = Branch(project.repository, folder, project.mission.branch)
    if kept := branch.set_aside():
        screen.say(f"The earlier run's branch is kept as {kept}.")
        undo.callback(branch.put_back, kept)
    branch.require_free()
    if folder.store.exists():
        undo.callback(screen.say, "The earlier run is back as it was.")
        undo.callback(folder.set_aside().rename, folder.store)
