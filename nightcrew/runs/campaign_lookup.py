"""Finds the campaign that a command means, and one of its repositories."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from common.base.errors import NightcrewError
from common.base.text import some
from common.bus import log as logs
from common.bus.connection import Bus
from nightcrew.host.folder import RunFolder
from nightcrew.project.inputs import mission_file
from nightcrew.project.inputs.campaign_rules import identity_of
from nightcrew.project.project import nearest
from nightcrew.runs.campaign_record import campaigns_on, short_name
from nightcrew.runs.submissions import Submissions, named_on

T = TypeVar("T")


def split(name: str | None) -> tuple[str | None, str | None]:
    """A name may end in a colon and a repository. No mission's name has a colon."""
    run, _, repository = (name or "").partition(":")
    return (name, None) if name and Path(name).is_file() else (run or None, repository or None)


def _by_file(name: str | None) -> tuple[RunFolder, str] | None:
    """For the mission file that is named or lies here, if that is a campaign's and is meant."""
    is_file = name is not None and (name.endswith(".toml") or "/" in name) and Path(name).is_file()
    file = nearest(Path(name if name and is_file else "nightcrew.toml"))
    with suppress(NightcrewError):
        mission = mission_file.load(file, fleet=True)
        if mission.is_campaign and (is_file or name in (None, mission.name)):
            return RunFolder.of_campaign(file.absolute(), mission.name), mission.name
    return None


def on_this_machine(name: str | None, *, certain: bool) -> RunFolder | None:
    """Unless it is `certain` that a campaign is meant, only its mission file or its key says so."""
    if found := _by_file(name):
        if not found[0].store.exists():
            raise NightcrewError(f"The run {found[1]} has not started. `nightcrew run` starts it.")
        return found[0]
    known = RunFolder.campaigns()
    if keyed := [folder for folder in known if folder.key == name]:
        return keyed[0]
    if not certain:
        return None
    fitting = [folder for folder in known if name in (None, folder.name)]
    return _the_one({folder.key: folder for folder in fitting}, name)


async def on_bus(bus: Bus, name: str | None, *, certain: bool) -> str | None:
    known = await campaigns_on(bus)
    if name in known:
        return name
    if found := _by_file(name):
        if own := Submissions(found[0]).latest_among(known):
            return own
        name = found[1]
    elif not certain:
        runs = await logs.runs(bus)
        if name in runs or named_on(runs, name) or not named_on(known, name):
            return None
    return _the_one({campaign: campaign for campaign in named_on(known, name)}, name)


def _the_one(fitting: dict[str, T], name: str | None) -> T:
    if len(fitting) > 1:
        raise NightcrewError(f"Several runs could be meant. Name one of: {some([*fitting], 20)}.")
    if not fitting:
        which = f" named {name}" if name else ""
        raise NightcrewError(
            f"There is no run{which} over many repositories. `nightcrew runs` lists all runs."
        )
    return next(iter(fitting.values()))


def find_repository(listed: Sequence[str], wanted: str) -> str:
    """As the mission lists it, or by the last part of its path."""
    exact = [name for name in listed if identity_of(name) == identity_of(wanted)]
    fitting = exact or [name for name in listed if short_name(name) == wanted]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise NightcrewError(
            f"Several repositories are called {wanted}. Name one of: {some(fitting)}."
        )
    like = difflib.get_close_matches(wanted, [*listed, *map(short_name, listed)], n=1)
    hint = f"Did you mean {like[0]}?" if like else "`nightcrew status` lists them."
    raise NightcrewError(f"The mission lists no repository {wanted}. {hint}")
