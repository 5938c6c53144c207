"""`nightcrew run`: a private bus and a crew of processes, for as long as the run goes."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING

from common import files, premises, sandbox
from common.bus import log as logs
from common.errors import NightcrewError
from common.events import Halt
from common.home import home
from common.run.state import State
from nightcrew.branch import Branch
from nightcrew.commands.outcome import announce, plead
from nightcrew.edits import overtaken_by_edits, reconcile
from nightcrew.housekeeping import expire_in_passing
from nightcrew.local import server
from nightcrew.local.crew import Crew
from nightcrew.local.folder import RunFolder
from nightcrew.lookup import STORE_SECONDS, stem_of
from nightcrew.project import Project, open_project, require_keys
from nightcrew.session import Session
from nightcrew.signals import until_signal
from nightcrew.views import screen
from nightcrew.views.progress import showing_progress

if TYPE_CHECKING:
    from nightcrew.metrics.local import LocalMetrics
    from nightcrew.schedule.terms import Terms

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
    dashboard: int | None = None,
) -> int:
    return await run_project(
        open_project(file),
        workers=workers,
        metrics_port=metrics_port,
        as_json=as_json,
        fresh=fresh,
        pilot=pilot,
        dashboard=dashboard,
    )


async def run_project(
    project: Project,
    *,
    workers: int,
    metrics_port: int | None = None,
    as_json: bool = False,
    fresh: bool = False,
    pilot: int | None = None,
    dashboard: int | None = None,
    terms: "Terms | None" = None,
) -> int:
    premises.sweep()
    files.require_space(home())
    folder = RunFolder.of(project.repository, project.mission.name)
    folder.create(project.repository, project.mission.name)
    async with AsyncExitStack() as outer, AsyncExitStack() as stack:
        held = await _own(folder, stack)
        # A run that never begins leaves all as it was, an earlier run included.
        litter = stack.enter_context(ExitStack())
        if fresh:
            _set_aside(project, folder, litter)
        if not folder.store.exists():
            litter.callback(files.remove, folder.store)
        private = await stack.enter_async_context(server.serving(folder, held))
        bus = await stack.enter_async_context(private.connected(PATIENCE_SECONDS))
        new_id = f"{stem_of(project.mission.name, str(project.repository.git_dir))}-1"
        session = Session(bus, next(iter(await logs.runs(bus)), new_id), project, folder)

        before, undo = await session.load(), ExitStack()
        if before and not terms and overtaken_by_edits(before, project.charter):
            screen.say("The earlier run found nothing to do, so the edited mission starts anew.")
            await stack.aclose()
            return await run_project(
                project,
                workers=workers,
                metrics_port=metrics_port,
                as_json=as_json,
                fresh=True,
                pilot=pilot,
                dashboard=dashboard,
            )
        metrics = None
        if before and before.ended:
            state = await _already_over(session, project, before)
        elif before and terms and terms.is_over(before):
            state = await session.conclude(before)
        else:
            _require_means(project)
            metrics = await _metrics(metrics_port, folder, outer)
            await _dashboard(dashboard, folder, stack)
            await session.begin(before, alone=True, pilot=pilot)
            undo = litter.pop_all()
            if metrics:
                metrics.show(session.replay)
            private.announce()
            judge = project.mission.judge
            reviewed, metered = bool(judge.model), bool(metrics)
            crew = Crew(folder, private, session.log, workers, reviewed, metered, judge.parallel)
            state = await _work(session, crew)
        if state.ended and state.ended.status == "refused":
            litter.push(undo)
            litter.callback(files.remove, folder.store)
            litter.callback(files.remove, session.bundles.cache.path)
        if terms:
            terms.state, terms.obstacle, terms.unheard = state, session.obstacle, session.unheard
        code = await announce(session, state, attended=False, as_json=as_json, slots=workers)
        # Whoever interrupted the run wants it gone.
        if not state.going:
            # What follows then holds up no command that needs the store.
            await stack.aclose()
            if metrics:
                await metrics.await_last_scrape()
            await expire_in_passing(sparing=folder)
        return code


async def _own(folder: RunFolder, stack: AsyncExitStack) -> IO[bytes]:
    """Become the run's only supervisor, and return the lock on its store."""
    busy = f"The run {folder.name} is going already. Follow it with `nightcrew logs --follow`."
    stuck = f"Another process has held {folder.store} for a minute. End it."
    stack.enter_context(
        await _take(lambda: files.lock(folder.path / "run.lock", wait=False), 1, busy)
    )
    return stack.enter_context(await _take(lambda: server.lock_store(folder), STORE_SECONDS, stuck))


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


def _set_aside(project: Project, folder: RunFolder, undo: ExitStack) -> None:
    branch = Branch(project.repository, folder, project.mission.branch)
    if kept := branch.set_aside():
        screen.say(f"The earlier run's branch is kept as {kept}.")
        undo.callback(branch.put_back, kept)
    branch.require_free()
    if folder.store.exists():
        undo.callback(screen.say, "The earlier run is back as it was.")
        undo.callback(folder.set_aside().rename, folder.store)


async def _already_over(session: Session, project: Project, state: State) -> State:
    screen.say(
        "This run has ended, so nothing was done. `nightcrew retry` reopens tasks that did not "
        "land, and `nightcrew run --fresh` starts anew."
    )
    edited, explanations = reconcile(state, project.charter)
    if edited:
        explanations.append("The edits to the mission apply once it is reopened.")
    for note in explanations:
        screen.say(note)
    return await session.conclude(state)


async def _metrics(
    port: int | None, folder: RunFolder, stack: AsyncExitStack
) -> "LocalMetrics | None":
    if port is None:
        return None
    from nightcrew.metrics.local import LocalMetrics

    metrics = LocalMetrics(folder)
    await stack.enter_async_context(metrics.serving(port))
    return metrics


async def _dashboard(port: int | None, folder: RunFolder, stack: AsyncExitStack) -> None:
    if port is not None:
        from nightcrew.local.dashboard import dashboard

        await stack.enter_async_context(dashboard(folder, port))


async def _work(session: Session, crew: Crew) -> State:
    try:
        try:
            async with showing_progress(lambda: session.replay.state) as listener:
                if await until_signal(crew.keep_running(), session.follow(listener), then=plead):
                    screen.say("Stopping. What is finished is kept.")
        finally:
            await crew.dismiss()
        return await session.conclude()
    except (NightcrewError, OSError) as error:
        # The log may be what cannot be written, so this stop is told and not recorded.
        state = session.replay.state
        if state is None:
            raise
        state.stopped = Halt("environment", str(error))
        return state
