"""Where a campaign and each of its repositories stand, as their JSON summaries."""

from typing import Any

from common.bus.log import Log
from common.domain.state.state import State
from nightcrew.delivery.forge import links
from nightcrew.runs.campaign_record import CampaignRecord
from nightcrew.views.text.campaign import NOT_STARTED
from nightcrew.views.text.summary import summary, without_a_run


async def state_of(record: CampaignRecord, repository: str) -> State | None:
    run = record.member(repository).run
    return await Log(record.bus, run).load() if run else None


async def facts_for(
    record: CampaignRecord, repository: str, state: State | None, attended: bool
) -> dict[str, Any]:
    """The usual summary, with `repository` added."""
    member, named = record.member(repository), {"repository": repository}
    if state is None or member.run is None:
        standing = _without_a_run(record, repository, attended)
        return named | without_a_run(*standing)
    facts = summary(state, attended, member.trouble)
    if member.trouble and not state.ended:
        facts |= {"status": "stopped", "reason": member.trouble}
    if state.mission.pull_request:
        facts["pull_requests"] = links.facts(await links.read(Log(record.bus, member.run)) or [])
    return named | facts


def _without_a_run(record: CampaignRecord, repository: str, attended: bool) -> tuple[str, str]:
    member, hold = record.member(repository), record.held.get(repository)
    if hold == "cancel":
        return "cancelled", "cancelled on request"
    if member.trouble:
        return "refused", member.trouble
    if member.idle:
        return "succeeded", "The precheck found nothing."
    return "running" if attended and not hold else "stopped", NOT_STARTED
