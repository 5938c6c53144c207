"""A run on this machine: a private bus and one process for each role, for as long as it goes."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from common import sandbox
from common.base import files
from common.base.errors import NightcrewError
from common.domain.mission.mission import Mission
from common.domain.protocol.events import Halt
from common.domain.state.state import State
from common.runtime.telemetry.metrics_cache import MetricsCache
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_roles.supervisor import Supervisor
from nightcrew.host.signals import until_signal
from nightcrew.project.edits import overtaken_by_edits, reconcile
from nightcrew.project.launch import Launch
from nightcrew.project.project import Project, require_keys
from nightcrew.runs.housekeeping import expire_in_passing
from nightcrew.runs.local_store import LocalStore, open_store
from nightcrew.runs.outcome import announce, facts_of, say_still_delivering
from nightcrew.runs.session import Session
from nightcrew.views.terminal.progress import showing_progress
from nightcrew.views.text.resuming import pilot_to_keep

if TYPE_CHECKING:
    from nightcrew.runs.window_run import WindowRun
    from nightcrew.views.metrics.local import LocalMetrics


@dataclass(frozen=True, slots=True)
class RunExit:
    """How a run was left."""

    folder: RunFolder
    # The JSON summary.
    facts: dict[str, Any]
    # An order came while the roles were leaving, and has set the run going again.
    reopened: bool


@dataclass(frozen=True, slots=True)
class Options:
    workers: int
    metrics_port: int | None = None
    # Called when there is work to do, before any of it.
    on_start: Callable[[RunFolder], Awaitable[None]] | None = None


async def run_project(
    project: Project,
    options: Options,
    *,
    fresh: bool = False,
    pilot: int | None = None,
    launch: Launch | None = None,
    continuing: bool = False,
    window: "WindowRun | None" = None,
) -> RunExit:
    """A person's run has a `launch`, and a schedule's has a `window`.

    `continuing` goes on with the run that `launch` was read from, and never begins one.
    """
    async with AsyncExitStack() as outer, AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(project, fresh=fresh))
        session, folder, before = store.session, store.folder, await store.session.load()
        if continuing:
            if before is None or Launch.of(folder) != launch:
                raise NightcrewError("Another command has started or removed the run meanwhile.")
            pilot = pilot_to_keep(before)
        elif before and not window and overtaken_by_edits(before, project.run_spec):
            screen.say("The earlier run found nothing to do, so the edited mission starts anew.")
            await stack.aclose()
            return await run_project(project, options, fresh=True, pilot=pilot, launch=launch)
        metrics, interrupted, trouble = None, False, None
        if before and before.ended and not continuing:
            state = await _already_over(session, project, before)
        elif before and (before.ended or (window and window.is_over(before))):
            state = await session.conclude(before)
        else:
            require_means(project.mission)
            metrics = await serve_metrics(options.metrics_port, folder, outer)
            if options.on_start:
                await options.on_start(folder)
            await session.begin(before, alone=True, pilot=pilot)
            state, interrupted, trouble = await _supervise(store, project, options, metrics, launch)
            # `reload` may have given the run another version of its mission.
            launch = launch and (Launch.of(folder) or launch)
        if launch:
            # A full disk may be the very trouble.
            with suppress(OSError):
                launch.record(folder, trouble or session.delivery.obstacle)
        if state.ended and state.ended.status == "refused":
            store.undo.callback(files.remove, folder.store)
            store.undo.callback(files.remove, session.bundles.cache.path)
        if window:
            window.note(state, session.delivery)
        reopened = state.going and not interrupted
        if not reopened:
            await announce(session, state, attended=False, as_json=False, slots=options.workers)
        # Whoever interrupted the run wants it gone.
        if not state.going:
            # What follows then holds up no command that needs the store.
            await stack.aclose()
            if metrics:
                await metrics.await_last_scrape()
            await expire_in_passing(sparing=folder)
        return RunExit(folder, facts_of(session, state, attended=False), reopened)


async def _supervise(
    store: LocalStore,
    project: Project,
    options: Options,
    metrics: "LocalMetrics | None",
    launch: Launch | None,
) -> tuple[State, bool, str | None]:
    """As `_work`, for a run that has just begun. Only its refusal can still undo it."""
    session, undo, judge = store.session, store.undo.pop_all(), project.mission.judge
    if metrics:
        metrics.run.replay = session.replay
    store.server.announce()
    if launch:
        launch.record(store.folder)
    settings = options.workers, bool(judge.model), bool(metrics), judge.parallel
    roles = Supervisor(store.folder, store.server, session.log.bus, *settings)
    ending = await _work(session, roles)
    if (ended := ending[0].ended) and ended.status == "refused":
        store.undo.push(undo)
    return ending


def require_means(mission: Mission) -> None:
    """Find out now what the roles would otherwise find out job by job."""
    require_keys(mission)
    sandbox.choose(
        mission.sandbox,
        screen.say,
        models=bool(mission.model_labels()),
        services=mission.uses_gateway,
    )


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


async def serve_metrics(
    port: int | None, folder: RunFolder, stack: AsyncExitStack, many: MetricsCache | None = None
) -> "LocalMetrics | None":
    if port is None:
        return None
    from nightcrew.views.metrics.local import LocalMetrics

    metrics = LocalMetrics(folder, many)
    await stack.enter_async_context(metrics.serving(port))
    return metrics


async def _work(session: Session, roles: Supervisor) -> tuple[State, bool, str | None]:
    """The state at rest, whether a signal came, and the cause of a stop that is not in the log."""
    signalled = False
    try:
        try:
            async with showing_progress(lambda: session.replay.state) as listener:
                work = roles.keep_running(), session.follow(listener)
                if signalled := await until_signal(*work, then=say_still_delivering):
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
