"""Finds the run or the task that a command means, whether or not the run is going."""

import asyncio
import difflib
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from common.base.errors import NightcrewError
from common.base.text import some
from common.bus import log as logs
from common.bus.connection import Bus, BusDown, connect
from common.domain.fold.replay import Listener
from common.domain.state.state import State
from common.domain.state.task_table import PLAN, TaskRow
from common.git.repository import Repository
from nightcrew.host.folder import RunFolder, slug
from nightcrew.host.local_bus import server
from nightcrew.host.local_bus.log_copy import LogCopy
from nightcrew.project.inputs import mission_file
from nightcrew.project.project import Project, nearest, repository_of
from nightcrew.runs import campaign_lookup
from nightcrew.runs.campaign_record import CampaignRecord, local_id
from nightcrew.runs.submissions import Submissions, generations, named_on

T = TypeVar("T")

PATIENCE_SECONDS = 5.0
STORE_SECONDS = 60.0
_START_ONE = "Start one with `nightcrew run`."


class NotStarted(NightcrewError):
    pass


@dataclass(frozen=True, slots=True)
class OpenRun:
    log: logs.Log
    # Whether processes are there to act on what is reported.
    attended: bool
    # Only for a run on this machine's own bus.
    folder: RunFolder | None = None

    async def state(self, listener: Listener | None = None) -> State:
        if state := await self.log.load(listener):
            return state
        raise NightcrewError(f"The run has not started. {_START_ONE}")


@dataclass(frozen=True, slots=True)
class OpenCampaign:
    record: CampaignRecord
    attended: bool
    # Only for a campaign on this machine's own bus.
    folder: RunFolder | None = None
    # The repository that the command names, if it names one.
    chosen: str | None = None

    @property
    def repositories(self) -> tuple[str, ...]:
        return (self.chosen,) if self.chosen else self.record.listed.repositories

    def run_in(self, repository: str) -> OpenRun | None:
        if (run := self.record.member(repository).run) is None:
            return None
        is_only = self.folder and len(self.repositories) == 1
        members = RunFolder.named(self.record.listed.name) if is_only else ()
        folder = next((folder for folder in members if folder.member_id == run), self.folder)
        return OpenRun(logs.Log(self.record.bus, run), self.attended, folder)

    def the_run(self) -> OpenRun:
        """For a command that is about one run."""
        if len(listed := self.repositories) > 1:
            raise NightcrewError(
                f"{self.record.listed.name} has a run in each of {len(listed):,} repositories. "
                f"Add --repo with one of: {some(listed, 10)}."
            )
        if opened := self.run_in(listed[0]):
            return opened
        why = self.record.member(listed[0]).trouble or "`nightcrew status` says why."
        raise NotStarted(f"{listed[0]} has no run. {why}")


def here(file: Path = Path("nightcrew.toml")) -> tuple[Repository | None, str | None]:
    """The repository and the run's name that a mission file, or else this folder, suggests."""
    file, name = nearest(file), None
    with suppress(NightcrewError):
        mission = mission_file.load(file, fleet=True)
        if not mission.is_campaign:
            return repository_of(file, mission), mission.name
        name = mission.name
    with suppress(NightcrewError):
        return Repository(Path.cwd()), name
    return None, name


@asynccontextmanager
async def open_named(
    name: str | None, nats: str | None, *, steering: bool = False
) -> AsyncIterator[OpenRun | OpenCampaign]:
    name, repository = campaign_lookup.split(name)
    if nats:
        async with connect(nats, patience=PATIENCE_SECONDS) as bus:
            if campaign := await campaign_lookup.on_bus(bus, name, certain=bool(repository)):
                yield await _campaign(bus, campaign, True, None, repository)
            else:
                yield OpenRun(logs.Log(bus, await on_bus(bus, name)), attended=True)
        return
    folder = campaign_lookup.on_this_machine(name, certain=bool(repository))
    folder = folder or _on_this_machine(name, steering)
    opening = open_campaign(folder, repository) if folder.is_campaign else open_folder(folder)
    async with opening as opened:
        yield opened


@asynccontextmanager
async def open_run(
    name: str | None, nats: str | None, *, steering: bool = False
) -> AsyncIterator[OpenRun]:
    async with open_named(name, nats, steering=steering) as opened:
        yield opened.the_run() if isinstance(opened, OpenCampaign) else opened


async def read_run(
    name: str | None,
    nats: str | None,
    reader: Callable[[OpenRun], Awaitable[T]],
    of_all: Callable[[OpenCampaign], Awaitable[T]] | None = None,
) -> T:
    """The store is free again before the caller prints, so that a pager holds up no run.

    `of_all` reads a campaign of which no repository is named.
    """

    async def read() -> T:
        async with open_named(name, nats) as opened:
            if isinstance(opened, OpenRun):
                return await reader(opened)
            return await (
                of_all(opened) if of_all and not opened.chosen else reader(opened.the_run())
            )

    if not nats:
        # A run that ends takes its server with it, perhaps in the middle of this.
        with suppress(BusDown):
            return await read()
    return await read()


@asynccontextmanager
async def open_run_of(
    project: Project, nats: str | None, wanted: str | None = None
) -> AsyncIterator[OpenRun]:
    """The run of this mission. `wanted` picks one of several that have its name."""
    name, folder = project.mission.name, RunFolder.of(project.repository, project.mission.name)
    if nats:
        async with connect(nats, patience=PATIENCE_SECONDS) as bus:
            run = await on_bus(bus, wanted or name, project.repository)
            if not run.startswith(f"{slug(name)}-"):
                raise NightcrewError(f"{run} is no run of the mission {name}.")
            yield OpenRun(logs.Log(bus, run), attended=True)
        return
    if wanted not in (None, name, folder.key):
        raise NightcrewError(f"{wanted} is not the run of {name} in {project.repository.root}.")
    if not folder.store.exists():
        raise NightcrewError(f"The run {name} has not started. `nightcrew run` starts it.")
    async with open_folder(folder) as opened:
        yield opened


@asynccontextmanager
async def open_folder(folder: RunFolder) -> AsyncIterator[OpenRun]:
    async with open_store_of(folder) as (bus, attended):
        run = folder.member_id or next(iter(await logs.runs(bus)), None)
        if run is None:
            raise NotStarted(f"The run {folder.name} has not started. {_START_ONE}")
        yield OpenRun(logs.Log(bus, run), attended, folder)


@asynccontextmanager
async def open_campaign(
    folder: RunFolder, repository: str | None = None
) -> AsyncIterator[OpenCampaign]:
    async with open_store_of(folder) as (bus, attended):
        yield await _campaign(bus, local_id(folder), attended, folder, repository)


async def _campaign(
    bus: Bus, campaign: str, attended: bool, folder: RunFolder | None, repository: str | None
) -> OpenCampaign:
    record = CampaignRecord(bus, campaign)
    await record.catch_up()
    if not (listed := record.listed.repositories):
        raise NotStarted(f"The run has not started. {_START_ONE}")
    chosen = campaign_lookup.find_repository(listed, repository) if repository else None
    return OpenCampaign(record, attended, folder, chosen)


@asynccontextmanager
async def open_store_of(folder: RunFolder) -> AsyncIterator[tuple[Bus, bool]]:
    """Through the run's own server, with True, and otherwise through one started for this."""
    deadline, owner, only = time.monotonic() + STORE_SECONDS, folder.owner, folder.member_id
    async with AsyncExitStack() as stack:
        while True:
            if held := server.lock_store(owner):
                stack.enter_context(held)
                own = await stack.enter_async_context(server.serving(owner, held))
                bus = await stack.enter_async_context(own.connected(PATIENCE_SECONDS, only))
                break
            if address := server.announced(owner):
                with suppress(BusDown):
                    link = connect(address.url, address.token, patience=PATIENCE_SECONDS)
                    bus = await stack.enter_async_context(link)
                    break
            if time.monotonic() > deadline:
                raise NightcrewError(
                    f"Another process has held {folder.store} for a minute. End it."
                )
            await asyncio.sleep(0.02)
        yield bus, held is None
        for run in LogCopy.runs_in(folder.store) if held else ():
            if only in (None, run):
                await LogCopy(folder.store, logs.Log(bus, run)).catch_up()


def find_task(state: State, wanted: str) -> TaskRow:
    """By id, or else the newest task with this path."""
    rows = state.tasks.rows
    by_path = (row for row in reversed(rows.values()) if wanted in row.task.paths)
    if row := rows.get(wanted) or next(by_path, None):
        return row
    nearest = difflib.get_close_matches(wanted, list(rows)[:10_000], n=1)
    hint = f"Did you mean {nearest[0]}?" if nearest else f"`nightcrew show {PLAN}` lists them."
    raise NightcrewError(f"The run {state.mission.name} has no task {wanted}. {hint}")


def _on_this_machine(name: str | None, steering: bool) -> RunFolder:
    if name and _name_in(name) != name:
        (repository, usual), name, steering = here(Path(name)), None, True
    else:
        repository, usual = here()
    nearby = RunFolder.all(repository) if repository else []
    if name is None:
        candidates = nearby if repository else _outside_any_repository()
        if not candidates:
            raise NightcrewError(f"There is no run here yet. {_START_ONE}")
        if own := [folder for folder in candidates if folder.name == usual]:
            return own[0]
        # Showing the latest run does no harm if it is the wrong one. Cancelling it does.
        if not steering or (usual is None and len(candidates) == 1):
            return candidates[0]
        known = some([folder.name for folder in candidates])
        which = f"The run {usual} has not started" if usual else "Several runs could be meant"
        raise NightcrewError(f"{which}. Name one of: {known}.")
    everywhere = _outside_any_repository()
    named = (
        [f for f in nearby if f.name == name]
        or [f for f in everywhere if f.name == name]
        or [f for f in RunFolder.all() if f.key == name]
    )
    if len(named) > 1:
        places = some([f.key if f.is_campaign else str(f.git_dir.parent) for f in named])
        raise NightcrewError(
            f"Several repositories have a run {name}: {places}. Go to one of them, or use "
            "the name that `nightcrew runs` gives it."
        )
    if not named:
        known = some(list(dict.fromkeys(folder.name for folder in nearby or everywhere)))
        hint = f"The runs are: {known}." if known else _START_ONE
        raise NightcrewError(f"There is no run named {name}. {hint}")
    return named[0]


def _outside_any_repository() -> list[RunFolder]:
    """There, a campaign stands for its runs."""
    owners = dict.fromkeys(folder.owner for folder in RunFolder.all())
    return list(owners | dict.fromkeys(RunFolder.campaigns()))


def _name_in(argument: str) -> str:
    """People pass the mission file where its name is asked for."""
    path = Path(argument)
    is_mission = path.suffix == ".toml" and path.is_file()
    return mission_file.load(path, fleet=True).name if is_mission else argument


async def on_bus(bus: Bus, name: str | None, repository: Repository | None = None) -> str:
    """The id of the run with this id or name. Of several, the one that this clone submitted."""
    runs = await logs.runs(bus)
    if name in runs:
        return name
    # Metrics and alerts give a run's id without its number.
    if name and (numbers := generations(runs, name)):
        return f"{name}-{numbers[-1]}"
    if not name:
        repository, name = here()
    elif _name_in(name) != name:
        repository, name = here(Path(name))
    if len(fitting := named_on(runs, name)) == 1:
        return fitting[0]
    if not fitting:
        what = f"no run named {name}" if name else "no run"
        hint = (
            "`nightcrew runs --nats URL` lists them"
            if runs
            else "Start one with `nightcrew submit`"
        )
        raise NightcrewError(f"There is {what} on {bus.address}. {hint}.")
    repository = repository or here()[0]
    if name and repository and (own := Submissions.of(repository, name).latest_among(runs)):
        return own
    raise NightcrewError(
        f"Several runs on {bus.address} fit. Name one of: {some(fitting, 20)}. "
        "`nightcrew runs --nats URL` describes them."
    )
