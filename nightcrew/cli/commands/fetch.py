"""`nightcrew fetch`: a fleet's result in any clone, with no effect on the run."""

from pathlib import Path

from common.base.errors import NightcrewError
from common.git.repository import Repository
from common.runtime.transfer.bundles import Bundles
from nightcrew.delivery.branch import Branch
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.runs.housekeeping import require_whole
from nightcrew.runs.lookup import here, open_run
from nightcrew.views.text.summary import status_of


async def fetch(name: str | None, nats: str) -> None:
    repository = here()[0] or Repository(Path.cwd())
    async with open_run(name, nats) as opened:
        state = await opened.state()
        mission, base, status = state.mission, state.branch_base, status_of(state, True)[0]
        if state.branch_head == base:
            screen.say(f"The run {mission.name} ({status}) has landed nothing, so has no branch.")
            return
        if not repository.commit(base):
            raise NightcrewError(
                f"The run {mission.name} builds on commit {base[:10]}, which {repository.root} "
                "does not have. Fetch that commit with git first."
            )
        await require_whole(opened.log)
        folder = RunFolder.of(repository, mission.name)
        folder.create(repository, mission.name)
        branch, bundles = (
            Branch(repository, folder, mission.branch),
            Bundles(opened.log.bus, opened.log.run),
        )
        branch.adopt(state)
        if not branch.belongs_to(state) and (kept := branch.set_aside()):
            screen.say(f"The earlier run's branch is kept as {kept}.")
        bundles.cache.cut_history_at(state.run_spec.source.shallow)
        if obstacle := await branch.follow(state, bundles):
            raise NightcrewError(obstacle)
    screen.say(f"{mission.branch} is at {state.branch_head[:10]}. The run's status is {status}.")
