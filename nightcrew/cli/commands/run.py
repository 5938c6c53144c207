"""`nightcrew run`: a private bus and the roles of processes, for as long as the run goes."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from common import sandbox
from common.base import files
from common.base.errors import NightcrewError
from common.base.home import home
from common.bus import log as logs
from common.domain.protocol.events import Halt
from common.domain.state.state import State
from common.runtime.workspaces import worktree_root
from nightcrew.delivery.branch import Branch
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus import server
from nightcrew.host.local_roles.supervisor import Supervisor
from nightcrew.host.signals import until_signal
from nightcrew.project.edits import overtaken_by_edits, reconcile
from nightcrew.project.inputs.fingerprint import edit_since
from nightcrew.project.launch import Launch
from nightcrew.project.project import Project, nearest, open_project, require_keys
from nightcrew.runs.housekeeping import expire_in_passing
from nightcrew.runs.lookup import STORE_SECONDS, stem_of
from nightcrew.runs.outcome import announce, facts_of, plead
from nightcrew.runs.session import Session
from nightcrew.views.terminal.progress import showing_progress
from nightcrew.views.text.resuming import pilot_to_keep
from nightcrew.views.text.summary import EXIT_CODES

if TYPE_CHECKING:
    from nightcrew.runs.window_terms import WindowTerms
    from nightcrew.server.dashboard.process import Dashboard
    from nightcrew.views.metrics.local import LocalMetrics

# Long enough for the server to be restarted, with a large store.
PATIENCE_SECONDS = 120.0


@dataclass(frozen=True, slots=True)
class Rest:
    """How a run was left."""

    folder: RunFolder
    state: State
    # The JSON summary.
    facts: dict[str, Any]
    # An order came while the roles was leaving, and has set the run going again.
    reopened: bool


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
    project, page, refusal = open_project(file), _dashboard(dashboard), None
    launch = Launch.here(nearest(file), project.mission, workers)
    go = partial(run_project, workers=workers, metrics_port=metrics_port, dashboard=page)
    try:
        rest = await go(project, launch=launch, fresh=fresh, pilot=pilot)
        rest = await _go_on(rest, go, page)
        refusal = rest.facts["reason"] if rest.facts["status"] == "refused" else None
    except (NightcrewError, OSError) as error:
        if not RunFolder.of(project.repository, project.mission.name).store.exists():
            refusal = str(error)
        raise
    finally:
        if page:
            await page.leave(refusal)
    if as_json:
        screen.show_json(rest.facts)
    return EXIT_CODES[rest.facts["status"]]


async def continue_run(path: Path) -> int:
    """For a dashboard, on which Continue was pressed for the run in this folder."""
    launch, project = _as_launched(RunFolder(path))
    go = partial(run_project, workers=launch.workers)
    rest = await _go_on(await go(project, launch=launch, continuing=True), go, None)
    return EXIT_CODES[rest.facts["status"]]


async def _go_on(rest: Rest, go: Callable[..., Awaitable[Rest]], page: "Dashboard | None") -> Rest:
    """For as long as orders, or a person at the page, want more of the run."""
    while rest.reopened or await _is_continued(rest, page):
        try:
            launch, project = _as_launched(rest.folder)
        except NightcrewError as error:
            screen.say(f"The run does not go on. {error}")
            break
        rest = await go(project, launch=launch, continuing=True)
    return rest


async def _is_continued(rest: Rest, page: "Dashboard | None") -> bool:
    stop = rest.state.stopped
    if not (page and stop and stop.kind in ("person", "pause")):
        return False
    from nightcrew.cli.commands.waiting import wait_for_the_page

    return await wait_for_the_page(page, rest.folder)


def _as_launched(folder: RunFolder) -> tuple[Launch, Project]:
    """The mission as a person last started it. Raises if its files have been edited since."""
    if not (launch := Launch.of(folder)):
        raise NightcrewError("There is no record of how it was started.")
    # Only settings with relative paths need it, and it may have been deleted.
    with suppress(OSError):
        os.chdir(launch.cwd)
    file = Path(launch.file)
    # Before, since opening a project fetches what it names, and after, for an edit in between.
    if not (edit := edit_since(file, launch.fingerprint)):
        project = open_project(file)
        edit = edit_since(file, launch.fingerprint)
    if edit or RunFolder.of(project.repository, project.mission.name) != folder:
        raise NightcrewError(edit or f"{file} now belongs to another repository.")
    return launch, project


async def run_project(
    project: Project,
    *,
    workers: int,
    metrics_port: int | None = None,
    fresh: bool = False,
    pilot: int | None = None,
    dashboard: "Dashboard | None" = None,
    launch: Launch | None = None,
    continuing: bool = False,
    terms: "WindowTerms | None" = None,
) -> Rest:
    """A person's run has a `launch`, and a schedule's has `terms`.

    `continuing` goes on with the run that `launch` was read from, and never begins one.
    """
    worktree_root.sweep()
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
        if continuing:
            if before is None or Launch.of(folder) != launch:
                raise NightcrewError("Another command has started or removed the run meanwhile.")
            pilot = pilot_to_keep(before)
        elif before and not terms and overtaken_by_edits(before, project.run_spec):
            screen.say("The earlier run found nothing to do, so the edited mission starts anew.")
            await stack.aclose()
            return await run_project(
                project,
                workers=workers,
                metrics_port=metrics_port,
                fresh=True,
                pilot=pilot,
                dashboard=dashboard,
                launch=launch,
            )
        metrics, interrupted, trouble = None, False, None
        if before and before.ended and not continuing:
            state = await _already_over(session, project, before)
        elif before and (before.ended or (terms and terms.is_over(before))):
            state = await session.conclude(before)
        else:
            _require_means(project)
            metrics = await _metrics(metrics_port, folder, outer)
            if dashboard:
                await dashboard.start(folder)
            await session.begin(before, alone=True, pilot=pilot)
            undo = litter.pop_all()
            if metrics:
                metrics.show(session.replay)
            private.announce()
            if launch:
                launch.record(folder)
            judge = project.mission.judge
            reviewed, metered = bool(judge.model), bool(metrics)
            roles = Supervisor(
                folder, private, session.log, workers, reviewed, metered, judge.parallel
            )
            state, interrupted, trouble = await _work(session, roles)
            # `reload` may have given the run another version of its mission.
            launch = launch and (Launch.of(folder) or launch)
        if launch:
            # A full disk may be the very trouble.
            with suppress(OSError):
                launch.record(folder, trouble or session.delivery.obstacle)
        if state.ended and state.ended.status == "refused":
            litter.push(undo)
            litter.callback(files.remove, folder.store)
            litter.callback(files.remove, session.bundles.cache.path)
        if terms:
            terms.state, terms.obstacle, terms.unheard = (
                state,
                session.delivery.obstacle,
                session.delivery.unheard,
            )
        reopened = state.going and not interrupted
        if not reopened:
            await announce(session, state, attended=False, as_json=False, slots=workers)
        # Whoever interrupted the run wants it gone.
        if not state.going:
            # What follows then holds up no command that needs the store.
            await stack.aclose()
            if metrics:
                await metrics.await_last_scrape()
            await expire_in_passing(sparing=folder)
        return Rest(folder, state, facts_of(session, state, attended=False), reopened)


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
    """Find out now what the roles would otherwise find out job by job."""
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
    edited, explanations = reconcile(state, project.run_spec)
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
    from nightcrew.views.metrics.local import LocalMetrics

    metrics = LocalMetrics(folder)
    await stack.enter_async_context(metrics.serving(port))
    return metrics


def _dashboard(port: int | None) -> "Dashboard | None":
    if port is None:
        return None
    from nightcrew.server.dashboard.process import Dashboard

    return Dashboard(port)


async def _work(session: Session, roles: Supervisor) -> tuple[State, bool, str | None]:
    """The state at rest, whether a signal came, and the cause of a stop that is not in the log."""
    signalled = False
    try:
        try:
            async with showing_progress(lambda: session.replay.state) as listener:
                work = roles.keep_running(), session.follow(listener)
                if signalled := await until_signal(*work, then=plead):
                    screen.say("Stopping. What is finished is kept.")
        finally:
            await roles.dismiss()
        return await session.conclude(), signalled, None
    except (NightcrewError, OSError) as error:
        # The log may be what cannot be written, so this stop is told and not recorded.
        state = session.replay.state
        if state is None:
            raise
        state.stopped = Halt("environment", str(error))
        return state, signalled, str(error)
