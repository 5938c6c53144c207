"""`nightcrew submit`: a run on a bus whose processes somebody else keeps running."""

import asyncio
import socket
from pathlib import Path
from typing import Any

from common.base.errors import NightcrewError
from common.bus import log as logs
from common.bus import request_reply
from common.bus.connection import Bus, connect
from common.domain.protocol.events import CancelRequested
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.signals import until_signal
from nightcrew.project import admission
from nightcrew.project.edits import overtaken_by_edits
from nightcrew.project.project import Project, open_project
from nightcrew.runs.lookup import generations, stem_of
from nightcrew.runs.outcome import announce, say_still_delivering
from nightcrew.runs.session import Session
from nightcrew.runs.window_run import WindowRun
from nightcrew.views.terminal.progress import showing_progress
from nightcrew.views.text.summary import EXIT_CODES

PATIENCE_SECONDS = 300.0
LONELY_SECONDS = 5.0


async def submit(file: Path, **options: Any) -> int:
    return await submit_project(open_project(file, fleet=True), file, **options)


async def submit_project(
    project: Project,
    file: Path,
    *,
    nats: str,
    wait: bool,
    as_json: bool = False,
    fresh: bool = False,
    pilot: int | None = None,
    window: WindowRun | None = None,
) -> int:
    folder = RunFolder.of(project.repository, project.mission.name)
    folder.create(project.repository, project.mission.name)
    async with connect(nats, patience=PATIENCE_SECONDS) as bus:
        project, refusal = await admission.enquire(bus, project, file)
        if refusal and fresh:
            raise NightcrewError(refusal)
        run = window.run if window else await _find(bus, project, fresh=fresh)
        session = Session(bus, run, project, folder, submitted=True)
        before = await session.load()
        if window and before:
            session.delivery.branch.adopt(before)
        if fresh and (kept := session.delivery.branch.set_aside()):
            screen.say(f"The earlier run's branch is kept as {kept}.")

        async def close(state: State) -> int:
            if window:
                window.note(state, session.delivery)
            return await announce(session, state, attended=True, as_json=as_json)

        if before and window and window.is_over(before):
            return await close(await session.conclude(before))
        if before and before.ended:
            screen.say("This run has ended, so nothing was submitted. `--fresh` starts anew.")
            return await close(await session.conclude(before))

        # Only now, so that a finished run's branch can be fetched whatever the fleet allows today.
        if refusal:
            raise NightcrewError(refusal)
        await session.begin(before, alone=False, pilot=pilot)
        screen.say(f"Submitted {project.mission.name} to {bus.address} as {run}.")
        state, left = await _wait(session) if wait else (await session.conclude(), False)
        if left or not wait:
            screen.say(
                "The run goes on. Its branch comes here, and is pushed and told of, only once "
                "`nightcrew submit --wait` follows it."
            )
        code = await close(state)
        return EXIT_CODES["interrupted"] if left else code


async def _wait(session: Session) -> tuple[State, bool]:
    """The state at rest or, with True, as it was when a signal came."""
    while True:
        async with showing_progress(lambda: session.replay.state) as listener:
            work = session.follow(listener), _mind_the_fleet(session)
            left = await until_signal(*work, then=say_still_delivering)
        state = await session.conclude()
        if left or not state.going:
            return state, left
        await session.rejoin()


async def _find(bus: Bus, project: Project, *, fresh: bool) -> str:
    """The id of the run to resume, or of a new one."""
    stem = stem_of(project.mission.name, f"{socket.gethostname()}:{project.repository.git_dir}")
    latest = max(generations(await logs.runs(bus), stem), default=0)
    log = logs.Log(bus, f"{stem}-{latest}")
    state = await log.load() if latest else None
    if state and fresh and not state.ended:
        await log.steer(CancelRequested())
    if state and overtaken_by_edits(state, project.run_spec):
        screen.say("The earlier run found nothing to do. `--fresh` tries the edited mission.")
    if state is None or fresh or (state.ended and state.ended.status == "refused"):
        return f"{stem}-{latest + 1}"
    return log.run


async def _mind_the_fleet(session: Session) -> None:
    """Say so once if a role is missing, as the wait would otherwise be silent. Never returns."""
    told: set[str] = set()
    while True:
        await asyncio.sleep(LONELY_SECONDS)
        state = session.replay.state
        if not await request_reply.is_scheduled(session.log.bus, session.log.run):
            missing = {"planner"}
            # The bus may have lost the mark that asks for one.
            await session.log.wake()
        elif state and not state.jobs.running:
            waiting = (queue for queue, depth in state.jobs.depth.items() if depth)
            missing = {{"plan": "planner", "work": "worker"}.get(q, "judge") for q in waiting}
        else:
            missing = set()
        for role in missing - told:
            screen.say(
                f"Waiting for a {role}. If none is busy with another run, start one with "
                f"`nightcrew {role} --nats URL`."
            )
        told |= missing
