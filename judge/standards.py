"""Keeps the standard that each gated commit set, for whichever judge gates the next."""

import io

import msgspec

from common.assignment import Assignment
from common.bus import objects
from judge.junit import report_pattern
from judge.trial import Baseline


async def standard_at(assignment: Assignment, commit: str) -> Baseline | None:
    bus, run, name = assignment.premises.bus, assignment.run, f"standard-{commit}"
    reported = report_pattern(assignment.charter.mission.judge)
    if not reported or await objects.label(bus, run, name) is None:
        return None
    stored = io.BytesIO()
    await objects.get(bus, run, name, stored)
    return msgspec.json.decode(stored.getvalue(), type=Baseline)


async def keep_standard(assignment: Assignment, commit: str, standard: Baseline) -> None:
    data = msgspec.json.encode(standard)
    await objects.put(assignment.premises.bus, assignment.run, f"standard-{commit}", data)
