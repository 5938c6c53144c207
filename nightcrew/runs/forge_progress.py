"""Asks the forge about a run's pull requests, with a token that no shared bus has chosen."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from common.base.errors import NightcrewError
from common.domain.mission.run_spec import RunSpec
from nightcrew.delivery.forge import progress
from nightcrew.delivery.forge.links import Link
from nightcrew.project.campaign import for_repository
from nightcrew.project.inputs import mission_file
from nightcrew.project.project import nearest, remote_of, repository_of
from nightcrew.runs.campaign_lookup import split


async def ask_forge(
    run_spec: RunSpec, links: Sequence[Link] | None, name: str | None, *, shared_bus: bool
) -> list[progress.Progress]:
    """`run_spec` is the one in the run's log, and `name` is the command's argument."""
    if not links:
        return []
    mission, (name, _) = run_spec.mission, split(name)
    file = nearest(Path(name if name and name.endswith(".toml") else "nightcrew.toml"))
    with suppress(NightcrewError):
        own = mission_file.load(file, fleet=True)
        # The table can be added or corrected after the run has ended, when the log takes no edit.
        if own.name == mission.name and own.pull_request:
            if not shared_bus:
                return await progress.read(links, own.pull_request)
            own = for_repository(own, run_spec.repository) if own.is_campaign else own
            remote = remote_of(file, own) or repository_of(file, own).push_url("origin")
            return await progress.read(links, own.pull_request, remote or "")
    # Whoever can write to a shared bus must not choose which token is sent, or where to.
    found = await progress.read(links, None if shared_bus else mission.pull_request)
    for one in found:
        if shared_bus and one.error:
            one.error += " With --nats, [pull_request] is read from the mission file here."
    return found
