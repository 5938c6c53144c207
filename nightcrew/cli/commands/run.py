"""`nightcrew run`, and going on with it for as long as orders or the dashboard ask for more."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from common.base.errors import NightcrewError
from common.domain.mission.mission import Mission
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.project.campaign import Campaign
from nightcrew.project.inputs import mission_file
from nightcrew.project.inputs.fingerprint import edit_since
from nightcrew.project.launch import Launch
from nightcrew.project.project import nearest, open_project
from nightcrew.runs.locally import Options, RunExit, run_project
from nightcrew.runs.outcome import announce_campaign
from nightcrew.views.text.summary import EXIT_CODES

if TYPE_CHECKING:
    from nightcrew.server.dashboard.process import Dashboard

Go = Callable[..., Awaitable[RunExit]]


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
    page, refusal = _dashboard(dashboard), None
    options = Options(workers, metrics_port, page.start if page else None)
    folder, mission, go = _opened(file, options)
    try:
        launch = Launch.here(nearest(file), mission, workers)
        rest = await go(launch=launch, fresh=fresh, pilot=pilot)
        rest = await _go_on(rest, options, page)
        refusal = rest.facts["reason"] if rest.facts["status"] == "refused" else None
    except (NightcrewError, OSError) as error:
        if not folder.store.exists():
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
    folder = RunFolder(path).owner
    launch, go = _as_launched(folder, None)
    rest = await _go_on(await go(launch=launch, continuing=True), Options(launch.workers), None)
    return EXIT_CODES[rest.facts["status"]]


def _opened(file: Path, options: Options) -> tuple[RunFolder, Mission, Go]:
    if (mission := mission_file.load(nearest(file))).is_campaign:
        campaign = Campaign(file, mission, fleet=False)
        folder = RunFolder.of_campaign(campaign.file, mission.name)
        return folder, mission, partial(_run_campaign, campaign, options, folder)
    project = open_project(file, mission=mission)
    folder = RunFolder.of(project.repository, project.mission.name)
    return folder, project.mission, partial(run_project, project, options)


async def _run_campaign(
    campaign: Campaign,
    options: Options,
    folder: RunFolder,
    *,
    launch: Launch,
    fresh: bool = False,
    pilot: int | None = None,
    continuing: bool = False,
) -> RunExit:
    from nightcrew.runs.campaigns.follower import Choices
    from nightcrew.runs.campaigns.locally import run_campaign

    choices = Choices(fresh, pilot, keeps_pilot=continuing)
    follower, facts = await run_campaign(campaign, options, choices, launch)
    announce_campaign(
        facts, follower.taken_up, as_json=False, pilot=bool(follower.record.listed.pilot)
    )
    return RunExit(folder, facts, reopened=False)


async def _go_on(rest: RunExit, options: Options, page: "Dashboard | None") -> RunExit:
    """For as long as orders, or a person at the page, want more of the run."""
    while rest.reopened or await _is_continued(rest, page):
        try:
            launch, go = _as_launched(rest.folder, options)
        except NightcrewError as error:
            screen.say(f"The run does not go on. {error}")
            break
        rest = await go(launch=launch, continuing=True)
    return rest


async def _is_continued(rest: RunExit, page: "Dashboard | None") -> bool:
    runs = rest.facts.get("repositories", [rest.facts])
    if rest.facts["status"] == "interrupted":
        return False
    if not (page and any(run.get("stopped_by") in ("person", "pause") for run in runs)):
        return False
    from nightcrew.cli.commands.waiting import wait_for_the_page

    return await wait_for_the_page(page, rest.folder)


def _as_launched(folder: RunFolder, options: Options | None) -> tuple[Launch, Go]:
    """The mission as a person last started it. Raises if its files have been edited since."""
    if not (launch := Launch.of(folder)):
        raise NightcrewError("There is no record of how it was started.")
    # Only settings with relative paths need it, and it may have been deleted.
    with suppress(OSError):
        os.chdir(launch.cwd)
    file = Path(launch.file)
    # Before, since opening a project fetches what it names, and after, for an edit in between.
    if not (edit := edit_since(file, launch.fingerprint)):
        found, _, go = _opened(file, options or Options(launch.workers))
        edit = edit_since(file, launch.fingerprint)
    if edit or found != folder:
        raise NightcrewError(edit or f"{file} now belongs to another repository.")
    return launch, go


def _dashboard(port: int | None) -> "Dashboard | None":
    if port is None:
        return None
    from nightcrew.server.dashboard.process import Dashboard

    return Dashboard(port)
