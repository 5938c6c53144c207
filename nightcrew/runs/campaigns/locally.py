"""A campaign on this machine: one private bus and one process for each role, for all its runs."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

from common.base import background, files
from common.base.errors import NightcrewError
from common.base.home import home
from common.bus.log import Log
from common.bus.shared_journal import SharedJournal
from common.domain.state.campaign import Used
from common.domain.state.ledger import Spend
from common.domain.state.run_metrics import read
from common.domain.state.state import State
from common.runtime.telemetry.metrics_cache import MetricsCache
from common.runtime.workspaces import worktree_root
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.host.local_bus import server
from nightcrew.host.local_roles.supervisor import Supervisor
from nightcrew.host.signals import until_signal
from nightcrew.project.campaign import Campaign
from nightcrew.project.inputs.fingerprint import edit_since
from nightcrew.project.launch import Launch
from nightcrew.project.project import Project
from nightcrew.runs.campaign_record import CampaignRecord, local_id
from nightcrew.runs.campaigns.allowance import drawn_for
from nightcrew.runs.campaigns.follower import Choices, Follower, Unable
from nightcrew.runs.housekeeping import expire_in_passing
from nightcrew.runs.local_store import PATIENCE_SECONDS, own
from nightcrew.runs.locally import Options, require_means, serve_metrics
from nightcrew.runs.outcome import say_still_delivering
from nightcrew.runs.session import Session


class _Local(Follower):
    def __init__(
        self,
        campaign: Campaign,
        record: CampaignRecord,
        choices: Choices,
        folder: RunFolder,
        turns: int,
    ) -> None:
        super().__init__(campaign, record, choices, turns)
        self._folder, self.readings = folder, MetricsCache()
        # The fingerprint of the mission that repositories get as their turn comes.
        self.version: str | None = None
        self.has_work, self.is_metered = asyncio.Event(), False

    def open(self, name: str) -> Project:
        launch = Launch.of(self._folder)
        is_reloaded = launch and self.version not in (None, launch.fingerprint)
        # The file may have been edited again since the `reload`, and that edit was not given.
        if launch and is_reloaded and not edit_since(Path(launch.file), launch.fingerprint):
            self.campaign.reread(Path(launch.file))
            self.version = launch.fingerprint
        return super().open(name)

    async def admit(self, project: Project, folder: RunFolder, run: str) -> Project:
        if folder.owner != self._folder and folder.store.exists():
            if folder.is_claimed():
                raise NightcrewError(f"It has another run named {folder.name}, which is going.")
            if not self.record.fresh or run in self.spent:
                raise NightcrewError(
                    f"It has another run named {folder.name}. Give this mission another name, or "
                    "use --fresh, which starts every repository anew."
                )
            if not folder.member_id:
                folder.set_aside()
        folder.join(self._folder, run)
        return project

    async def begin(self, session: Session, before: State | None, **options: Any) -> None:
        if not self.has_work.is_set():
            try:
                require_means(self.campaign.mission)
            except NightcrewError as error:
                raise Unable(str(error)) from None
        await session.begin(before, alone=True, **options)
        self.has_work.set()

    async def follow(self, session: Session, give_up_turn: Callable[[], None]) -> None:
        self.has_work.set()
        await super().follow(session, give_up_turn)

    def concluded(self, session: Session, state: State) -> None:
        if self.is_metered:
            self.readings.rest(session.log.run, read(state, session.replay.written, time.time()))
        if state.ended and state.ended.status == "refused":
            RunFolder.of(session.delivery.branch.repository, state.mission.name).leave()
            files.remove(session.bundles.cache.path)

    async def keep_metering(self) -> None:
        while True:
            for replay, run in [(s.replay, s.log.run) for s in self.sessions.values()]:
                if replay.state and self.is_metered:
                    self.readings.post(run, read(replay.state, replay.written, time.time()))
            await asyncio.sleep(1)

    async def correct_spending(self) -> None:
        """No process from before is alive, so no call is out. A power cut may have lost records."""
        journal = SharedJournal(self.bus, self.record.id)
        await journal.catch_up()
        for run, spent in self.spent.items():
            known = journal.shared.used.get(run)
            if (known.spent, known.reserved) != (spent, Spend()) if known else spent != Spend():
                await journal.append(Used(run, spent, Spend(), await Log(self.bus, run).end()))


async def run_campaign(
    campaign: Campaign, options: Options, choices: Choices, launch: Launch | None = None
) -> tuple[Follower, dict[str, Any]]:
    """Returns the JSON summary too. A person's campaign has a `launch`."""
    name = campaign.mission.name
    worktree_root.sweep()
    files.require_space(home())
    folder = RunFolder.of_campaign(campaign.file, name)
    folder.create(None, name)
    async with AsyncExitStack() as outer, AsyncExitStack() as stack:
        held = await own(folder, stack)
        if choices.fresh or not folder.store.exists():
            require_means(campaign.mission)
            _set_aside(folder)
            for notice in campaign.notices:
                screen.say(notice)
        private = await stack.enter_async_context(server.serving(folder, held))
        bus = await stack.enter_async_context(private.connected(PATIENCE_SECONDS))
        record = CampaignRecord(bus, local_id(folder))
        follower = _Local(campaign, record, choices, folder, options.workers)
        await follower.take_stock()
        await follower.correct_spending()
        metrics = await serve_metrics(options.metrics_port, folder, outer, follower.readings)
        follower.is_metered = metrics is not None
        private.announce()
        if launch:
            launch.record(folder)
            follower.version = launch.fingerprint
        if options.on_start:
            await options.on_start(folder)
        judge = campaign.mission.judge
        settings = options.workers, bool(judge.model), bool(metrics), judge.parallel
        async with drawn_for(follower):
            ending = await _work(follower, Supervisor(folder, private, bus, *settings))
        facts = follower.facts() | ending
        if launch:
            with suppress(OSError):
                (Launch.of(folder) or launch).record(folder, ending.get("reason"))
        await stack.aclose()
        if facts["status"] != "interrupted":
            if metrics:
                await metrics.await_last_scrape()
            await expire_in_passing(sparing=folder)
        return follower, facts


async def _work(follower: _Local, roles: Supervisor) -> dict[str, str]:
    """What the summary must say in place of its own status, if anything."""
    ready = asyncio.Event()

    async def keep_roles() -> None:
        await ready.wait()
        await follower.has_work.wait()
        await roles.keep_running()

    try:
        try:
            async with background.running(follower.keep_metering(), "metering"):
                work = keep_roles(), follower.work(ready.set)
                if signalled := await until_signal(*work, then=say_still_delivering):
                    screen.say("Stopping. What is finished is kept.")
        finally:
            await roles.dismiss()
        await follower.conclude()
    except Unable:
        raise
    except (NightcrewError, OSError) as error:
        return {"status": "stopped", "stopped_by": "environment", "reason": str(error)}
    return {"status": "interrupted"} if signalled else {}


def _set_aside(folder: RunFolder) -> None:
    for member in RunFolder.named(folder.name):
        if member.owner == folder:
            member.leave()
    if folder.store.exists():
        folder.set_aside()
