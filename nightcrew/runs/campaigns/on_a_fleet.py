"""`nightcrew submit` of a campaign. All its runs start at once, within the fleet's slots."""

from collections.abc import Callable
from typing import Any

from common.base.errors import NightcrewError
from common.bus import log as logs
from common.bus.connection import Bus, connect
from common.domain.protocol.events import CancelRequested
from common.domain.state.campaign import campaign_of
from common.domain.state.state import State
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.signals import until_signal
from nightcrew.project import admission
from nightcrew.project.campaign import Campaign
from nightcrew.project.inputs.fingerprint import fingerprint
from nightcrew.project.project import Project
from nightcrew.runs.campaign_record import CampaignRecord, campaigns_on
from nightcrew.runs.campaigns.allowance import drawn_for
from nightcrew.runs.campaigns.follower import Choices, Follower
from nightcrew.runs.on_a_fleet import PATIENCE_SECONDS, mind_the_fleet
from nightcrew.runs.outcome import say_still_delivering
from nightcrew.runs.session import Session
from nightcrew.runs.submissions import Submissions, generations, stem_in, stem_of

UPLOADS_AT_ONCE = 4


class _OnAFleet(Follower):
    submitted = True

    def __init__(
        self, campaign: Campaign, record: CampaignRecord, choices: Choices, wait: bool, edited: bool
    ) -> None:
        super().__init__(campaign, record, choices, UPLOADS_AT_ONCE)
        self.waits, self.edits = wait, edited or bool(campaign.pooled)
        self._refusals: dict[str, str | None] = {}

    async def admit(self, project: Project, folder: RunFolder, run: str) -> Project:
        project, self._refusals[run] = await admission.enquire(
            self.bus, project, self.campaign.file
        )
        return project

    async def begin(self, session: Session, before: State | None, **options: Any) -> None:
        # Only now, so that a finished run's branch can be fetched whatever the fleet allows today.
        if refusal := self._refusals[session.log.run]:
            raise NightcrewError(refusal)
        if before and before.going and not (self.edits or options["pilot"]):
            await session.join(before)
        else:
            await session.begin(before, alone=False, as_it_is=not self.edits, **options)

    async def follow(self, session: Session, give_up_turn: Callable[[], None]) -> None:
        give_up_turn()
        if self.waits:
            await super().follow(session, give_up_turn)


async def submit_campaign(
    campaign: Campaign, choices: Choices, *, nats: str, wait: bool, wanted: str | None = None
) -> tuple[Follower, dict[str, Any]]:
    """Returns the JSON summary too. `wanted` is the id that the campaign is to have."""
    name = campaign.mission.name
    own, digest = (
        Submissions(RunFolder.of_campaign(campaign.file, name)),
        fingerprint(campaign.file),
    )
    async with connect(nats, patience=PATIENCE_SECONDS) as bus:
        known = await campaigns_on(bus)
        chosen = wanted or own.latest_among(known) or _alike(known, name, digest)
        if choices.fresh and chosen in known:
            await _cancel(bus, chosen)
            chosen = f"{stem_in(chosen)}-{generations(known, stem_in(chosen))[-1] + 1}"
        # A file that is as it was must not undo the edits that a colleague has made since.
        edited = bool(wanted) or own.digest_for(chosen) not in (None, digest)
        follower = _OnAFleet(campaign, CampaignRecord(bus, chosen), choices, wait, edited)
        if not wanted:
            own.note(chosen, own.digest_for(chosen) or digest)
        await follower.take_stock()
        screen.say(f"Submitting {name} to {bus.address} as {chosen}.")
        for notice in campaign.notices:
            screen.say(notice)
        async with drawn_for(follower):
            work = follower.work(lambda: None), mind_the_fleet(follower.sessions.values())
            left = await until_signal(*work, then=say_still_delivering)
            await follower.conclude()
        # Until every run has been given this version, it counts as an edit.
        if not wanted and follower.taken_up == {*campaign.repositories}:
            own.note(chosen, digest)
    if left or not wait:
        screen.say(
            "The runs go on. Their branches come here, and are pushed and told of, only once "
            "`nightcrew submit --wait` follows them."
        )
    return follower, follower.facts() | ({"status": "interrupted"} if left else {})


def _alike(known: list[str], name: str, digest: str) -> str:
    """Colleagues with the same mission come to the same id, and so share the campaign."""
    stem = stem_of(name, f"campaign {digest}")
    return f"{stem}-{max(generations(known, stem), default=1)}"


async def _cancel(bus: Bus, campaign: str) -> None:
    for run in await logs.runs(bus):
        if campaign_of(run) == campaign:
            await logs.Log(bus, run).steer(CancelRequested())
    screen.say(f"What had not ended of {campaign} is cancelled.")
