"""`nightcrew submit`"""

from pathlib import Path
from typing import Any

from common.base.errors import NightcrewError
from nightcrew.project.campaign import Campaign
from nightcrew.project.inputs import mission_file
from nightcrew.project.project import nearest, open_project
from nightcrew.runs.campaigns.follower import Choices
from nightcrew.runs.campaigns.on_a_fleet import submit_campaign
from nightcrew.runs.on_a_fleet import submit_project
from nightcrew.runs.outcome import announce_campaign


async def submit(file: Path, *, as_json: bool, **options: Any) -> int:
    if not (mission := mission_file.load(nearest(file), fleet=True)).is_campaign:
        project = open_project(file, fleet=True, mission=mission)
        return await submit_project(project, file, as_json=as_json, **options)
    if options.pop("name"):
        raise NightcrewError(
            "--run is for a mission with one repository. Submit this one without it, or resume "
            "a colleague's with `nightcrew resume NAME`."
        )
    choices = Choices(options.pop("fresh"), options.pop("pilot"))
    follower, facts = await submit_campaign(Campaign(file, mission, fleet=True), choices, **options)
    return announce_campaign(facts, follower.taken_up, as_json=as_json, pilot=bool(choices.pilot))
