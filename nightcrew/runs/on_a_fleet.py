"""`nightcrew submit`: a run on a bus whose processes somebody else keeps running."""

import asyncio
import dataclasses
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from common.base.errors import NightcrewError
from common.bus import request_reply
from common.bus.connection import connect
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.signals import until_signal
from nightcrew.project import admission
from nightcrew.project.project import Project
from nightcrew.runs.joining import Choice, choose
from nightcrew.runs.outcome import announce, say_still_delivering
from nightcrew.runs.session import Session
from nightcrew.runs.submissions import Submissions, mission_digest
from nightcrew.runs.window_run import WindowRun
from nightcrew.views.terminal.progress import showing_progress
from nightcrew.views.text.summary import EXIT_CODES

PATIENCE_SECONDS = 300.0
LONELY_SECONDS = 5.0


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
    name: str | None = None,
) -> int:
    folder = RunFolder.of(project.repository, project.mission.name)
    folder.create(project.repository, project.mission.name)
    digest, record = (
        mission_digest(project.run_spec),
        Submissions.of(project.repository, project.mission.name),
    )
    project = dataclasses.replace(project, run_spec=replace(project.run_spec, submitted_as=digest))
    async with connect(nats, patience=PATIENCE_SECONDS) as bus:
        project, refusal = await admission.enquire(bus, project, file)
        if refusal and fresh:
            raise NightcrewError(refusal)
        run, as_it_is, theirs = (
            Choice(window.run)
            if window
            else await choose(bus, project, digest, wanted=name, fresh=fresh)
        )
        session = Session(bus, run, project, folder, submitted=True)
        before = await session.load()
        branch = session.delivery.branch
        is_new_here = not window and record.latest_among([run]) is None
        if before and (window or is_new_here):
            branch.adopt(before)
        of_another_run = before and is_new_here and not branch.belongs_to(before)
        if (fresh or of_another_run) and (kept := branch.set_aside()):
            screen.say(f"The earlier run's branch is kept as {kept}.")

        if before and not window:
            record.note(run, record.digest_for(run) or digest)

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
        if before and before.going and as_it_is and theirs and not pilot:
            await session.join(before)
        else:
            await session.begin(before, alone=False, pilot=pilot, as_it_is=as_it_is)
        if not window:
            record.note(run, digest)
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
            work = session.follow(listener), mind_the_fleet([session])
            left = await until_signal(*work, then=say_still_delivering)
        state = await session.conclude()
        if left or not state.going:
            return state, left
        await session.rejoin()


async def mind_the_fleet(sessions: Collection[Session]) -> None:
    """Say so once if a role is missing, as the wait would otherwise be silent. Never returns."""
    told: set[str] = set()
    while True:
        await asyncio.sleep(LONELY_SECONDS)
        if (session := next(iter(sessions), None)) is None:
            continue
        state = session.replay.state
        if not await request_reply.is_scheduled(session.log.bus, session.log.run):
            missing = {"planner"}
            # The bus may have lost the mark that asks for one.
            await session.log.wake()
        elif state and not any(s.replay.state and s.replay.state.jobs.running for s in sessions):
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
