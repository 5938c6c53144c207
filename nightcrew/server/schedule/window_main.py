"""One window, in a process of its own: the precheck, and then what `run` or `submit --wait` does.

Doing it again is safe. A run that exists is followed or concluded, and never started anew.
"""

import dataclasses
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from common.base import files
from common.base.errors import NightcrewError
from common.base.masking import known_secrets
from common.bus import access
from common.bus.connection import connect
from common.bus.log import Log, runs
from common.domain.mission.mission import Mission
from common.domain.mission.schedule import ScheduleSpec
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.project.campaign import Campaign
from nightcrew.project.inputs import mission_file
from nightcrew.project.inputs.fingerprint import edit_since, fingerprint
from nightcrew.project.project import Project, open_project, repository_of
from nightcrew.runs.locally import Options, run_project
from nightcrew.runs.lookup import NotStarted, open_folder
from nightcrew.runs.on_a_fleet import PATIENCE_SECONDS, submit_project
from nightcrew.runs.schedules.allowance import capped, spent_by
from nightcrew.runs.schedules.schedule_state import Money
from nightcrew.runs.submissions import generations, stem_of
from nightcrew.runs.window_run import WindowRun
from nightcrew.server.schedule import window_campaign
from nightcrew.server.schedule.precheck import finds_work
from nightcrew.server.schedule.served import require_schedule
from nightcrew.server.schedule.window_request import WindowRequest, WindowResult
from nightcrew.views.text.final_summary import task_counts
from nightcrew.views.text.summary import summary

NOTHING = Money(0, 0)


async def fire(path: Path) -> None:
    """Leaves a result beside the order, unless the run was interrupted."""
    order = msgspec.json.decode(path.read_bytes(), type=WindowRequest)
    os.chdir(order.folder)
    if not order.nats:
        os.environ[access.PRIVATE] = "1"
    result: WindowResult | None
    try:
        result = await _attend(order)
    except (NightcrewError, OSError) as error:
        result = WindowResult("could_not_run", str(error))
        with suppress(NightcrewError, OSError):
            # What a campaign has spent is not known here, so all that it was allowed counts.
            is_known = not await window_campaign.has_begun(order)
            _, state = await _stored(order, mended=False) if is_known else ("", None)
            # A fleet goes on with a run that nobody follows.
            if is_known and not (state and state.going and order.nats):
                result = replace(result, spent=_spent(state))
    if result:
        screen.say(f"{result.outcome}: {result.detail}")
        result = replace(result, detail=known_secrets().mask(result.detail))
        files.replace_with(path.with_suffix(".result"), msgspec.json.encode(result))


async def _attend(order: WindowRequest) -> WindowResult | None:
    file, fleet = Path(os.fsdecode(order.file)), bool(order.nats)
    written = mission_file.load(file, fleet=fleet)
    spec = require_schedule(file, written, order.mission)
    given = fingerprint(file)
    if order.fingerprint and (edit := edit_since(file, order.fingerprint)):
        raise NightcrewError(
            f"{edit} Continue takes in no edit. `nightcrew windows --resume` does."
        )
    if written.is_campaign:
        campaign = Campaign(file, _for_window(written, spec, order), fleet=fleet)
        result = await window_campaign.attend(
            campaign, order, spec, partial(_with_event, order, spec)
        )
        return result and replace(result, fingerprint=given)
    run, stored = await _stored(order)
    begun = stored is not None
    if spec.precheck and written.repo.url and not begun:
        try:
            repository_of(file, written, update=True)
        except NightcrewError as error:
            return WindowResult("could_not_look", str(error), NOTHING)
    project = open_project(file, fleet=fleet, mission=_for_window(written, spec, order))
    # The window's claim has reserved its money.
    project = _with_event(order, spec, dataclasses.replace(project, pooled=None))
    if spec.precheck and not begun:
        try:
            if not await finds_work(project, spec.precheck):
                return WindowResult("nothing_to_do", "The precheck found nothing.", NOTHING)
        except NightcrewError as error:
            return WindowResult("could_not_look", str(error), NOTHING)

    window = WindowRun(run, order.revive)
    if order.nats:
        await submit_project(project, file, nats=order.nats, wait=True, window=window)
    else:
        await run_project(project, Options(spec.workers), window=window)
    state = window.state
    if state is None or state.going:
        return None
    facts = summary(state, fleet, window.obstacle)
    detail = facts["reason"] or f"Tasks: {task_counts(state)}."
    if state.stopped and state.stopped.kind == "environment":
        _, stored = await _stored(order, mended=False)
        # A stop that could not be written in the log was not told to anyone either.
        if stored is None or stored.going:
            return WindowResult("could_not_run", detail, _spent(stored), fingerprint=given)
    if spec.shadow:
        detail = f"{detail} {_withheld(written, state, fleet)}"
    if window.unheard:
        detail = f"No channel took “{window.unheard[-1]}”. {detail}"
    return WindowResult(
        facts["status"], detail, _spent(state), heard=not window.unheard, fingerprint=given
    )


def _with_event(order: WindowRequest, spec: ScheduleSpec, project: Project) -> Project:
    if not (order.event and order.event.body):
        return project
    mask = known_secrets((*project.mission.key_variables(), spec.webhook_secret_env or "")).mask
    event = mask(order.event.body.decode(errors="replace"))
    return dataclasses.replace(project, run_spec=replace(project.run_spec, event=event))


def _for_window(mission: Mission, spec: ScheduleSpec, order: WindowRequest) -> Mission:
    repo = mission.repo
    if order.event and order.event.commit and repo.base == "HEAD" and not mission.is_campaign:
        repo = replace(repo, base=order.event.commit)
        # A commit does not say which branch it should be merged into.
        if (proposal := mission.pull_request) and not proposal.base:
            mission = replace(mission, pull_request=replace(proposal, base=spec.branch))
    if spec.shadow:
        mission, repo = replace(mission, notify=(), pull_request=None), replace(repo, push=False)
    spec = replace(spec, pool=spec.pool or mission.name)
    return capped(replace(mission, name=order.run, repo=repo, schedule=spec), order.ceiling)


def _withheld(mission: Mission, state: State, fleet: bool) -> str:
    asked, deeds = mission.repo.push, []
    if state.branch_head != state.branch_base:
        if mission.pull_request or (fleet and mission.repo.url if asked is None else asked):
            deeds.append(f"pushed {state.mission.branch}")
        if mission.pull_request:
            deeds.append("opened a pull request")
    deeds += [f"notified {c.name}" for c in mission.notify if "end" in c.on and not c.backup]
    return f"In shadow mode. It would have {', '.join(deeds) or 'delivered nothing more'}."


async def _stored(order: WindowRequest, *, mended: bool = True) -> tuple[str, State | None]:
    """The run's id and its state, found without the mission file, which may be what is broken.

    No host and no path is in the id, so every server means the same run. If the mission may have
    been `mended` since a fleet refused it, a person's request to resume gets a new one.
    """
    stem = stem_of(order.run, "schedule")
    if order.nats:
        async with connect(order.nats, patience=PATIENCE_SECONDS) as bus:
            latest = max(generations(await runs(bus), stem), default=1)
            state = await Log(bus, f"{stem}-{latest}").load()
        if mended and order.revive and state and state.ended and state.ended.status == "refused":
            return f"{stem}-{latest + 1}", None
        return f"{stem}-{latest}", state
    for folder in RunFolder.named(order.run):
        with suppress(NotStarted):
            async with open_folder(folder) as opened:
                return opened.log.run, await opened.log.load()
    return f"{stem}-1", None


def _spent(state: State | None) -> Money:
    return spent_by(state) if state else NOTHING
