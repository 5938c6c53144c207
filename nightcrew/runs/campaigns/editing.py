"""For the commands that bring a mission file's present state to its runs."""

import dataclasses
from collections.abc import Awaitable, Callable
from pathlib import Path

from common.base.errors import NightcrewError
from common.base.threads import blocking
from nightcrew.host import screen
from nightcrew.project.campaign import Campaign
from nightcrew.project.inputs import mission_file
from nightcrew.project.project import Project, nearest, open_project
from nightcrew.runs.campaign_lookup import split
from nightcrew.runs.lookup import OpenCampaign, OpenRun, open_named, open_run_of


async def for_each_run(
    file: Path,
    nats: str | None,
    name: str | None,
    act: Callable[[Project, OpenRun], Awaitable[None]],
) -> OpenCampaign | None:
    """In a campaign, it raises only if `act` fails in every repository."""
    (run, repository), fleet = split(name), bool(nats)
    if not (mission := mission_file.load(nearest(file), fleet=fleet)).is_campaign:
        if repository:
            raise NightcrewError(f"--repo is for a mission with repo.each, and {file} has none.")
        project = open_project(file, fleet=fleet, mission=mission)
        async with open_run_of(project, nats, name) as one:
            await act(project, one)
        return None
    campaign, done = Campaign(file, mission, fleet=fleet), False
    async with open_named(f"{run or campaign.file}:{repository or ''}", nats) as opened:
        if not isinstance(opened, OpenCampaign) or opened.record.listed.name != mission.name:
            raise NightcrewError(f"{run} is no run of the mission {mission.name}.")
        for label in (label for label in opened.repositories if label in campaign.repositories):
            if member := opened.run_in(label):
                with screen.speaking_of(label):
                    try:
                        project = await blocking(campaign.open, label)
                        await act(dataclasses.replace(project, pooled=campaign.pooled), member)
                        done = True
                    except NightcrewError as error:
                        screen.say(str(error))
        if not done:
            raise NightcrewError("No repository's run could take that.")
        return opened
