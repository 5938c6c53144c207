"""`status` and `report` for all repositories of a campaign."""

from dataclasses import dataclass
from typing import Any

import msgspec

from common.domain.mission.run_spec import RunSpec
from nightcrew.delivery.forge.links import Link
from nightcrew.runs.campaigns.standing import facts_for, state_of
from nightcrew.runs.lookup import OpenCampaign
from nightcrew.runs.missing_roles import lack_of, missing_roles
from nightcrew.views.report.facts import Report, gather_from
from nightcrew.views.text.campaign import campaign_summary


@dataclass(frozen=True, slots=True)
class CampaignReading:
    goal: str
    # The JSON summary.
    facts: dict[str, Any]
    # Both by repository, for those that have a run.
    run_specs: dict[str, RunSpec]
    reports: dict[str, Report]

    async def ask_forges(self, name: str | None, *, shared_bus: bool) -> None:
        # The HTTP client is slow to load.
        from nightcrew.runs.forge_progress import ask_forge

        for row in self.facts["repositories"]:
            if links := [Link(**link) for link in row.get("pull_requests", ())]:
                run_spec = self.run_specs[row["repository"]]
                found = await ask_forge(run_spec, links, name, shared_bus=shared_bus)
                row["pull_requests"] = msgspec.to_builtins(found)


async def read_campaign(opened: OpenCampaign, *, with_reports: bool = False) -> CampaignReading:
    record, rows, run_specs, reports = opened.record, [], {}, {}
    missing = None
    for name in opened.repositories:
        state, one = await state_of(record, name), opened.run_in(name)
        rows.append(await facts_for(record, name, state, opened.attended))
        if state and one:
            run_specs[name] = state.run_spec
            if state.going and missing is None and not opened.folder:
                missing = await missing_roles(one.log, state)
            if with_reports:
                reports[name] = await gather_from(state, one.log, attended=opened.attended)
    facts = campaign_summary(record.listed.name, rows)
    if missing:
        facts |= {"reason": f"{facts['reason']}, but {lack_of(missing)}", "missing_roles": missing}
    return CampaignReading(record.listed.goal, facts, run_specs, reports)
