"""`nightcrew run`, and going on with it for as long as orders or the dashboard ask for more."""

import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from common.base.errors import NightcrewError
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.project.inputs.fingerprint import edit_since
from nightcrew.project.launch import Launch
from nightcrew.project.project import Project, nearest, open_project
from nightcrew.runs.locally import Options, RunExit, run_project
from nightcrew.views.text.summary import EXIT_CODES

if TYPE_CHECKING:
    from nightcrew.server.dashboard.process import Dashboard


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
    go = partial(run_project, options=Options(workers, metrics_port, page.start if page else None))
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
    go = partial(run_project, options=Options(launch.workers))
    rest = await _go_on(await go(project, launch=launch, continuing=True), go, None)
    return EXIT_CODES[rest.facts["status"]]


async def _go_on(
    rest: RunExit, go: Callable[..., Awaitable[RunExit]], page: "Dashboard | None"
) -> RunExit:
    """For as long as orders, or a person at the page, want more of the run."""
    while rest.reopened or await _is_continued(rest, page):
        try:
            launch, project = _as_launched(rest.folder)
        except NightcrewError as error:
            screen.say(f"The run does not go on. {error}")
            break
        rest = await go(project, launch=launch, continuing=True)
    return rest


async def _is_continued(rest: RunExit, page: "Dashboard | None") -> bool:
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


def _dashboard(port: int | None) -> "Dashboard | None":
    if port is None:
        return None
    from nightcrew.server.dashboard.process import Dashboard

    return Dashboard(port)
