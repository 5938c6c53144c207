"""Before a run is resumed, puts its base and its heads back on a bus that has lost them."""

import dataclasses
from itertools import pairwise

from common.bundles import Bundles
from common.events import RolledBack
from common.git.history import MOST_COMMITS, history_of
from common.run.state import State
from common.threads import blocking
from nightcrew.base import send_base
from nightcrew.project import Project
from nightcrew.views import screen


async def mend(
    project: Project, state: State, bundles: Bundles, *, shared: bool
) -> RolledBack | None:
    """A head of which nobody here has a copy is given up. The branch has never been there."""
    repository, heads = project.repository, [landing.head for landing in state.landings]
    if not await bundles.is_stored(state.base):
        screen.say("Warning: the bus has lost the run's base, so it is sent again.")
        history = await blocking(history_of, repository, state.base)
        begun = dataclasses.replace(project, charter=state.charter, history=history)
        await send_base(begun, bundles, shared=shared)
    whole = len(heads)
    while whole > 1 and not await bundles.is_stored(heads[whole - 1]):
        whole -= 1
    for before, head in pairwise(heads[max(whole - 1, 0) :]):
        if bundles.cache.has(head):
            await bundles.send(head, before)
        elif await blocking(repository.commit, head):
            with bundles.scratch_file() as pack:
                commits = await blocking(repository.since, before, head, MOST_COMMITS)
                await blocking(repository.pack, commits, pack, [before])
                await bundles.send_pack(head, before, pack)
        else:
            screen.say(
                f"Warning: the bus has lost what landed after {before[:10]}, and it had not "
                "reached the branch. Those tasks are done again."
            )
            return RolledBack(before)
    return None
