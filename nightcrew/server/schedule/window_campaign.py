"""One window of a mission over many repositories. The precheck is asked in each of them."""

from collections.abc import Callable

from common.bus.connection import connect
from common.domain.mission.schedule import ScheduleSpec
from nightcrew.host.folder import RunFolder
from nightcrew.project.campaign import Campaign
from nightcrew.project.project import Project
from nightcrew.runs.campaign_record import campaigns_on
from nightcrew.runs.campaigns.allowance import spent_by
from nightcrew.runs.campaigns.follower import Choices
from nightcrew.runs.campaigns.locally import run_campaign
from nightcrew.runs.campaigns.on_a_fleet import submit_campaign
from nightcrew.runs.locally import Options
from nightcrew.runs.on_a_fleet import PATIENCE_SECONDS
from nightcrew.runs.outcome import announce_campaign
from nightcrew.runs.schedules.schedule_state import Outcome
from nightcrew.runs.submissions import stem_of
from nightcrew.server.schedule.precheck import finds_work
from nightcrew.server.schedule.window_request import WindowRequest, WindowResult


async def attend(
    campaign: Campaign,
    order: WindowRequest,
    spec: ScheduleSpec,
    with_event: Callable[[Project], Project],
) -> WindowResult | None:
    """None if it was interrupted."""

    async def adapt(project: Project) -> Project | None:
        project = with_event(project)
        return None if spec.precheck and not await finds_work(project, spec.precheck) else project

    # The window's claim has reserved its money.
    campaign.pooled, choices = None, Choices(revive=order.revive, adapt=adapt)
    if order.nats:
        going = submit_campaign(campaign, choices, nats=order.nats, wait=True, wanted=_id(order))
    else:
        going = run_campaign(campaign, Options(spec.workers), choices)
    follower, facts = await going
    announce_campaign(facts, follower.taken_up, as_json=False, pilot=False)
    if facts["status"] in ("interrupted", "running"):
        return None
    spent = None if follower.sessions else spent_by(follower)
    if all(follower.record.member(name).idle for name in campaign.repositories):
        return WindowResult("nothing_to_do", "The precheck found nothing.", spent)
    detail = f"{facts['reason']}." + " In shadow mode, so nothing was sent out." * spec.shadow
    if follower.unheard:
        detail = f"No channel took “{follower.unheard[-1]}”. {detail}"
    # The runs tell of themselves, but nothing tells of a repository that got none.
    untold = any(row["status"] == "refused" and not row["base"] for row in facts["repositories"])
    outcome: Outcome = "could_not_run" if untold and not follower.spent else facts["status"]
    return WindowResult(outcome, detail, spent, heard=not follower.unheard)


async def has_begun(order: WindowRequest) -> bool:
    if not order.nats:
        return any(folder.name == order.run for folder in RunFolder.campaigns())
    async with connect(order.nats, patience=PATIENCE_SECONDS) as bus:
        return _id(order) in await campaigns_on(bus)


def _id(order: WindowRequest) -> str:
    return f"{stem_of(order.run, 'schedule')}-1"
