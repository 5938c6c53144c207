"""`nightcrew reload`: an edit of the mission takes effect while its run goes on."""

from functools import partial
from pathlib import Path

from common.base.errors import NightcrewError
from nightcrew.host import screen
from nightcrew.project.admission import ask_roles, enquire
from nightcrew.project.edits import reconcile
from nightcrew.project.launch import note_reload
from nightcrew.project.project import Project, nearest
from nightcrew.runs.campaigns.editing import for_each_run
from nightcrew.runs.lookup import OpenRun
from nightcrew.runs.schedules.account import as_drawn
from nightcrew.runs.steering import Order, draw, give
from nightcrew.runs.submissions import Submissions, mission_digest


async def reload(file: Path, nats: str | None, name: str | None) -> None:
    campaign = await for_each_run(file, nats, name, partial(_reload, file))
    # The repositories that wait for their turn get it from there.
    if campaign and campaign.folder and not campaign.chosen:
        note_reload(campaign.folder, nearest(file))


async def _reload(file: Path, project: Project, opened: OpenRun) -> None:
    digest, is_alone = mission_digest(project.run_spec), not project.run_spec.repository
    if not opened.folder:
        project, refusal = await enquire(opened.log.bus, project, file)
        if refusal:
            raise NightcrewError(refusal)
    elif opened.attended:
        for answer in await ask_roles(opened.log.bus, project.mission):
            if answer.refusal:
                raise NightcrewError(f"{answer.refusal} The run goes on unchanged.")
    state = await opened.state()
    if state.ended:
        raise NightcrewError(f"The run {state.mission.name} has ended. Nothing was changed.")
    run_spec = as_drawn(project, state.mission).run_spec
    # A campaign has drawn for all of its runs, unless it had no model then.
    if project.pooled and opened.attended and (is_alone or not state.mission.model_labels()):
        run_spec = await draw(opened, state, run_spec)
    edited, explanations = reconcile(state, run_spec)
    for explanation in explanations:
        screen.say(explanation)
    if is_alone and opened.folder:
        note_reload(opened.folder, nearest(file))
    elif is_alone:
        Submissions.of(project.repository, project.mission.name).note(opened.log.run, digest)
    if not edited:
        screen.say("The run has this mission already.")
        return
    words = "\n".join([*edited.changes, "Jobs that start from now on have these changes."])
    screen.say(await give(opened, state, Order(words, (edited,), needs_roles=True)))
