"""Before a run is resumed, puts its base and its heads back on a bus that has lost them."""

import dataclasses
from itertools import pairwise

from msgspec.structs import replace

from common.base.threads import blocking
from common.domain.protocol.events import RolledBack
from common.domain.state.state import State
from common.git.history import MOST_COMMITS, history_of
from common.runtime.transfer.bundles import Bundles
from nightcrew.host import screen
from nightcrew.project.project import Project
from nightcrew.runs.base_upload import send_base


async def resend_lost(
    project: Project, state: State, bundles: Bundles, *, shared: bool
) -> RolledBack | None:
    """A head of which nobody here has a copy is given up. The branch has never been there."""
    if state.rewrites.rebase:
        earlier_heads = [landing.head for landing in state.branch_landings]
        await _send_again(project, state, earlier_heads, bundles, shared=shared)
    heads = list(dict.fromkeys([state.base, *(landing.head for landing in state.landings)]))
    if (last := await _send_again(project, state, heads, bundles, shared=shared)) == heads[-1]:
        return None
    screen.say(f"Warning: the bus has lost the heads after {last[:10]}, so they are made again.")
    current = await blocking(project.repository.branch, state.mission.branch)
    earlier = state.rewrites.last_rebase.landings if state.rewrites.last_rebase else []
    return RolledBack(
        last, lost=True, in_rebase=any(current == state.as_delivered(one.head) for one in earlier)
    )


async def _send_again(
    project: Project, state: State, heads: list[str], bundles: Bundles, *, shared: bool
) -> str:
    """`heads` begin with their base. Returns the last that the bus then has."""
    repository, base = project.repository, heads[0]
    if not await bundles.is_stored(base):
        screen.say("Warning: the bus has lost the run's base, so it is sent again.")
        history = await blocking(history_of, repository, base)
        source = replace(state.run_spec.source, base=base, shallow=history.shallow)
        run_spec = replace(state.run_spec, source=source)
        await bundles.send_source(source)
        begun = dataclasses.replace(project, run_spec=run_spec, history=history)
        await send_base(begun, bundles, shared=shared)
    whole = len(heads)
    while whole > 1 and not await bundles.is_stored(heads[whole - 1]):
        whole -= 1
    for before, head in pairwise(heads[whole - 1 :]):
        if bundles.cache.has(head):
            await bundles.send(head, before)
        elif await blocking(repository.commit, head):
            with bundles.scratch_file() as pack:
                commits = await blocking(repository.since, before, head, MOST_COMMITS)
                await blocking(repository.pack, commits, pack, [before])
                await bundles.send_pack(head, before, pack)
        else:
            return before
    return heads[-1]
