"""Asks a fleet about a mission before it is submitted. The roles decide again for every job."""

import asyncio
import dataclasses
from pathlib import Path

from msgspec.structs import replace

from common.base.text import one_line, some
from common.bus import request_reply
from common.bus.connection import Bus
from common.domain.mission.mission import Mission
from common.domain.protocol.requests import Admission
from common.runtime.jobs.policy import undefined_models
from nightcrew.project.inputs import ceilings, mission_file
from nightcrew.project.project import Project, nearest


async def ask_roles(bus: Bus, mission: Mission) -> list[Admission]:
    """The answers of those that are there."""
    asks = (request_reply.enquire(bus, role, mission) for role in ("planner", "worker", "judge"))
    return [answer for answer in await asyncio.gather(*asks) if answer]


async def enquire(bus: Bus, project: Project, file: Path) -> tuple[Project, str | None]:
    """The project with the ceiling that the fleet's prices allow, and why it is refused, if so."""
    mission, notices = project.mission, list(project.notices)
    answers = await ask_roles(bus, mission)
    undefined = list(dict.fromkeys(map(one_line, undefined_models(mission).values())))
    refusal = next((answer.refusal for answer in answers if answer.refusal), None)
    if refusal:
        return project, refusal
    if undefined and not answers:
        if mission.models:
            # No operator would take those tables, so the name is a mistake. This says where.
            mission_file.load(nearest(file))
        notices.append(
            f"Warning: no role is there to confirm that the operator defines {some(undefined)}. "
            "If not, the run is refused once one starts."
        )
    if (carry := project.run_spec.source.carry) and not all(a.carries for a in answers):
        notices.append(
            f"Warning: the fleet carries nothing from your checkout, so worktrees lack "
            f"{some(carry)}. If the commands need that, make it with repo.setup."
        )
    priced = {label: known for answer in answers for label, known in answer.priced.items()}
    mission, default_budget = ceilings.with_ceiling(mission, priced)
    notices += [default_budget] if default_budget else []
    run_spec = replace(project.run_spec, mission=mission)
    return dataclasses.replace(project, run_spec=run_spec, notices=tuple(notices)), None
