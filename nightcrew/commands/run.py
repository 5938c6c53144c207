"""`nightcrew run`: a private bus and a crew of processes, for as long as the run goes."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import IO

from common import files, premises, sandbox
from common.bundles import cache_of
from common.bus.connection import connect
from common.errors import NightcrewError
from common.run.state import State
from nightcrew.branch import Branch
from nightcrew.commands.outcome import announce
from nightcrew.edits import reconcile
from nightcrew.local import server
from nightcrew.local.crew import Crew
from nightcrew.local.folder import RunFolder
from nightcrew.lookup import STORE_SECONDS, stem_of
from nightcrew.project import Project, open_project, require_keys
from nightcrew.session import Session
from nightcrew.signals import until_signal
from nightcrew.views import screen
from nightcrew.views.progress import showing_progress

# Long enough for the server to be restarted, with a large store.
PATIENCE_SECONDS = 120.0


async def run(
    file: Path,
    *,
    workers: int,
    metrics_port: int | None,
    as_json: bool,
    fresh: bool,
    pilot: int | None,
) -> int:
    project = open_project(file)
    name = project.mission.name
    folder = RunFolder.of(project.repository, name)
    run_id = f"{stem_of(name, str(project.repository.git_dir))}-1"
    folder.create(project.repository, name)
    with ExitStack() as stack:
        busy = f"The run {name} is going already. Follow it with `nightcrew logs --follow`."
        stack.enter_context(
            await _take(lambda: files.lock(folder.path / "run.lock", wait=False), 1, busy)
        )
        stuck = f"Another process has held {folder.store} for a minute. End it."
        held = stack.enter_context(
            await _take(lambda: server.lock_store(folder), STORE_SECONDS, stuck)
        )
        if fresh:
            _require_means(project)
            _set_aside(project, folder)
        unstarted = not folder.store.exists()
        try:
            async with (
                server.serving(folder, held) as private,
                connect(
                    private.address.url, private.address.token, patience=PATIENCE_SECONDS
                ) as bus,
            ):
                session = Session(bus, run_id, project, folder)
                before = await session.log.load()
                if before and before.ended:
                    state = await _already_over(session, project, before)
                else:
                    _require_means(project)
                    with _metrics(metrics_port, session):
                        await session.begin(before, alone=True, pilot=pilot)
                        unstarted = False
                        private.announce()
                        await _work(session, Crew(folder, private, session.log, workers))
                        state = await session.conclude()
                unstarted = state.ended is not None and state.ended.status == "refused"
                return await announce(
                    session, state, attended=False, as_json=as_json, slots=workers
                )
        finally:
            if unstarted:
                files.remove(folder.store)
                files.remove(cache_of(run_id).path)


async def _take(attempt: Callable[[], IO[bytes] | None], seconds: float, refusal: str) -> IO[bytes]:
    deadline = time.monotonic() + seconds
    while not (held := attempt()):
        if time.monotonic() > deadline:
            raise NightcrewError(refusal)
        await asyncio.sleep(0.02)
    return held


def _require_means(project: Project) -> None:
    """Find out now what the crew would otherwise find out job by job."""
    mission = project.mission
    require_keys(mission)
    sandbox.choose(mission.sandbox, screen.say, models=bool(mission.model_labels()))


def _set_aside(project: Project, folder: RunFolder) -> None:
    branch = Branch(project.repository, folder, project.mission.branch)
    if kept := branch.set_aside():
        screen.say(f"The earlier run's branch is kept as {kept}.")
    branch.require_free()
    if folder.store.exists():
        screen.say(f"The earlier run's log is kept in {folder.set_aside()}.")


async def _already_over(session: Session, project: Project, state: State) -> State:
    screen.say(
        "This run has ended, so nothing was done. `nightcrew retry` reopens tasks that did not "
        "land, and `nightcrew run --fresh` starts anew."
    )
    edited, explanations = reconcile(state.charter, project.charter)
    for note in explanations + ["The edits to the mission apply once it is reopened."] * bool(
        edited
    ):
        screen.say(note)
    return await session.conclude(state)


def _metrics(port: int | None, session: Session) -> AbstractContextManager[None]:
    if port is None:
        return nullcontext()
    from nightcrew.metrics import serving_metrics

    return serving_metrics(port, lambda: session.replay.state)


async def _work(session: Session, crew: Crew) -> None:
    premises.sweep()
    try:
        async with showing_progress(lambda: session.replay.state) as listener:
            if await until_signal(crew.keep_running(), session.follow(listener)):
                screen.say("Stopping. What is finished is kept.")
    finally:
        await crew.dismiss()
