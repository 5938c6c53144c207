"""What Continue does to a run that is at rest, which depends on how the run was started.

It only ever goes on with the mission as a person last started it. An edit needs a command.
"""

import hashlib
import os
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from common.base.errors import NightcrewError
from common.base.text import some
from common.base.threads import blocking
from common.domain.protocol.events import Resumed
from common.domain.state.state import State
from nightcrew.host.folder import RunFolder
from nightcrew.host.schedule_store import store_of
from nightcrew.project.inputs.fingerprint import edit_since
from nightcrew.project.launch import Launch
from nightcrew.runs.campaigns.steering import give_to_all
from nightcrew.runs.schedules.schedule_log import ScheduleLog
from nightcrew.runs.schedules.schedule_state import UNTOLD, Reopened, Window
from nightcrew.runs.steering import Order, give, resume
from nightcrew.server.dashboard.campaign_fold import CampaignFold
from nightcrew.server.dashboard.campaign_watcher import CampaignWatcher
from nightcrew.server.dashboard.catalog import RunCatalog
from nightcrew.server.dashboard.launcher import Launcher
from nightcrew.server.dashboard.log_sources import InFolder
from nightcrew.server.dashboard.run_watcher import RunWatcher
from nightcrew.views.text.resuming import (
    WindowName,
    campaign_command,
    pilot_to_keep,
    resume_command,
    window_of,
)

LINES_SAID = 6


@dataclass(frozen=True, slots=True)
class Continuation:
    # What a person would type, and where.
    command: str
    # Returns what to tell the person. None if the page cannot continue the run.
    start: Callable[[], Awaitable[str]] | None = None
    # Why it cannot.
    obstacle: str = ""
    # Set if the run has been continued already.
    under_way: str = ""
    # What has gone wrong that the run's log does not show.
    trouble: str | None = None

    @property
    def instead(self) -> str:
        return self.obstacle + f" To go on, use {self.command}." * bool(self.command)


def stamp(state: State) -> str:
    """Tells this rest from the run's others, and from those of a fresh run."""
    return hashlib.sha256(repr((state.started, state.elapsed)).encode()).hexdigest()[:16]


def campaign_stamp(watch: CampaignWatcher, fold: CampaignFold) -> str:
    """On a fleet, runs are resumed without a command that would list the repositories again."""
    rests = [] if watch.folder else [stamp(state) for state in fold.states() if state.stopped]
    return hashlib.sha256(repr((fold.record.listed.at, sorted(rests))).encode()).hexdigest()[:16]


def first_lines(said: str) -> str:
    """Of an answer with a line for each repository."""
    lines = said.splitlines()
    more = len(lines) - LINES_SAID
    return "\n".join([*lines[:LINES_SAID], f"And {more:,} more."]) if more > 1 else said


class Continuer:
    def __init__(self, catalog: RunCatalog, launcher: Launcher, served: Mapping[str, Path]) -> None:
        """`served` has the file of each mission that this process runs on its schedule."""
        self._catalog, self._bus = catalog, catalog.bus
        self._launcher, self._served = launcher, served
        self._schedule_log: ScheduleLog | None = None

    async def find(self, watch: RunWatcher, state: State, attended: bool) -> Continuation | None:
        """None if the run is going, or has nothing left to do."""
        if campaign := self._catalog.campaign_of(watch):
            return await self._for_one(campaign, state, attended)
        if state.going if self._bus else attended:
            return None
        folder = watch.place.folder if isinstance(watch.place, InFolder) else None
        launch = Launch.of(folder) if folder else None
        command = resume_command(state, launch, self._bus.address if self._bus else None, afar=True)
        if folder and launch:
            found = await self._by_hand(folder, launch, state.mission.name, command)
        elif window := window_of(state):
            found = await self._by_schedule(window, state, command)
        elif self._bus and _knows_its_budgets(state):
            found = Continuation(command, partial(_on_the_fleet, watch, state, command))
        elif self._bus:
            why = "The mission may have a budget for the day, which only its file knows."
            found = Continuation(command, obstacle=why)
        else:
            found = Continuation(command, obstacle="There is no record of how it was started.")
        return found if found.trouble or not state.ended else None

    async def find_for_all(
        self, watch: CampaignWatcher, *, has_work: bool = False
    ) -> Continuation | None:
        """None if the campaign is going, or has nothing left to do.

        `has_work` if one of its runs was just seen unfinished and unattended. The watch may lag.
        """
        if (fold := watch.fold) is None:
            return None
        statuses = {row["status"] for row in fold.rows}
        launch = Launch.of(watch.folder) if watch.folder else None
        window = window_of(latest) if (latest := fold.latest()) else None
        is_going = fold.attended and (watch.folder or (window and "running" in statuses))
        if is_going and not has_work:
            return None
        pilot = None if is_after_pilot(fold) else fold.record.listed.pilot
        command = campaign_command(launch, window, self._bus.address if self._bus else None, pilot)
        stopped = [s for row in fold.rows if (s := fold.state_of(row["repository"])) and s.stopped]
        if watch.folder and launch:
            found = await self._by_hand(watch.folder, launch, fold.record.listed.name, command)
        elif window:
            found = await self._by_schedule(window, None, command)
        elif not self._bus:
            found = Continuation(command, obstacle="There is no record of how it was started.")
        elif stopped:
            found = Continuation(command, partial(_resume, watch, None, command))
        elif "running" in statuses:
            return None
        else:
            found = Continuation(command, obstacle="Only `submit` starts and delivers runs.")
        has_work |= bool(statuses & {"stopped", "interrupted", "refused"})
        return found if found.trouble or has_work else None

    async def _for_one(
        self, campaign: CampaignWatcher, state: State, attended: bool
    ) -> Continuation | None:
        """A repository's run goes on with its campaign, and can be at rest while that goes."""
        name, fold = state.run_spec.repository, campaign.fold
        trouble = fold.record.member(name).trouble if fold else None
        if (attended and state.going) or (state.ended and not trouble):
            return None
        if way := await self.find_for_all(campaign, has_work=not attended):
            return replace(way, trouble=trouble or way.trouble)
        kind = state.stopped.kind if state.stopped else None
        if kind == "person" or not attended:
            return None
        if kind == "pause":
            return Continuation("", partial(_resume, campaign, name, ""), trouble=trouble)
        why = "Other repositories are going. It can be continued once they have stopped."
        return Continuation("", obstacle=why, trouble=trouble)

    async def _by_hand(
        self, folder: RunFolder, launch: Launch, name: str, command: str
    ) -> Continuation:
        async def start() -> str:
            try:
                begun = await self._launcher.launch(folder, launch)
            except NightcrewError as error:
                raise NightcrewError(
                    f"The run could not be continued from here. {error}\nOr use {command}."
                ) from None
            return f"{name} {'goes on' if begun else 'is starting'}."

        found = partial(Continuation, command, trouble=launch.trouble)
        if self._launcher.has(folder):
            return found(under_way="Its processes are starting or stopping.")
        if edit := await blocking(edit_since, Path(launch.file), launch.fingerprint):
            return found(obstacle=edit)
        if unset := [key for key in launch.variables if key not in os.environ]:
            return found(obstacle=f"The run had {some(unset)} set, and this dashboard does not.")
        return found(start)

    async def _by_schedule(
        self, name: WindowName, state: State | None, command: str
    ) -> Continuation:
        """A campaign has no one `state`."""
        schedule_log = self._schedule_log = self._schedule_log or await ScheduleLog.at(
            store_of(self._bus)
        )
        await schedule_log.write(lambda: None)
        page, file = schedule_log.schedules.pages[name.mission], self._served.get(name.mission)
        if (window := page.windows.get(name.key)) is None:
            why = (
                "Its window is too old to be resumed. The next one starts from the branch as it is."
            )
            return Continuation("", obstacle=why)
        turn = (
            "It goes on in its turn: the mission has one run at a time."
            if file
            else f"It goes on once a `nightcrew serve` that was given the mission file of "
            f"{name.mission} takes it up. This one was not."
        )

        async def start() -> str:
            line = Reopened(*name, time.time(), unedited=True)
            await schedule_log.write(lambda: line if window.settled else None)
            return f"The window {name.key} is open again. {turn}"

        found = partial(Continuation, command, trouble=_trouble(window, state))
        if window.holder and not file:
            return found(
                under_way=f"It belongs to the `nightcrew serve` that was given the mission file of "
                f"{name.mission}. If that has ended, starting it again takes the run over."
            )
        if not window.settled:
            return found(
                under_way="Its processes are starting or stopping." if window.holder else turn
            )
        if not window.fingerprint:
            return found(obstacle="There is no record of the mission that it last ran.")
        if file and (edit := await blocking(edit_since, file, window.fingerprint)):
            return found(obstacle=edit)
        return found(start)


def is_after_pilot(fold: CampaignFold) -> bool:
    """Whether the campaign had a pilot, and no run of it was cut short."""
    begun = [
        row for row in fold.rows if row["base"] and row["status"] in ("stopped", "interrupted")
    ]
    return bool(fold.record.listed.pilot) and all(row["stopped_by"] == "pilot" for row in begun)


async def _resume(watch: CampaignWatcher, repository: str | None, command: str) -> str:
    """For runs that have processes to go on with them. `command` delivers their results."""
    async with watch.opened() as everything:
        opened = replace(everything, chosen=repository)
        said = first_lines(await give_to_all(opened, lambda state, _: resume(state), "resume"))
    return said + f"\nTo have the results delivered, use {command}." * bool(command)


def _knows_its_budgets(state: State) -> bool:
    """An older release left the schedule's budgets out of the run spec."""
    mission = state.mission
    return bool(state.run_spec.pool) or not (mission.schedule and mission.model_labels())


def _trouble(window: Window, state: State | None) -> str | None:
    if not (settled := window.settled):
        return None
    if settled.outcome in UNTOLD:
        return settled.detail
    if state and state.ended and state.ended.status not in (settled.outcome, "cancelled"):
        late = settled.at < state.now
        return "The run went on after its window had closed." if late else settled.detail
    return None


async def _on_the_fleet(watch: RunWatcher, state: State, command: str) -> str:
    """The run's own run spec goes on, so no mission file is read."""
    async with watch.opened() as opened:
        now = await opened.state()
        words = f"{state.mission.name} goes on. To have its result delivered, use {command}."
        resumed = Resumed(False, pilot_to_keep(now), tuple(now.lessons))
        return await give(opened, now, Order(words, (resumed,)))
