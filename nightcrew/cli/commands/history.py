"""The commands that rewrite a run's branch: `rollback` and `rebase`."""

from pathlib import Path

from common.base.errors import NightcrewError
from common.base.text import count, one_line, some
from common.domain.mission.run_spec import Source
from common.domain.protocol.events import BaseMoved, RolledBack
from common.domain.state.state import State
from common.git.repository import Repository
from common.runtime.transfer.bundles import Bundles
from nightcrew.delivery.branch import Branch
from nightcrew.delivery.forge import links
from nightcrew.delivery.pushing import was_pushed
from nightcrew.host import screen
from nightcrew.project.project import Project
from nightcrew.runs.base_upload import send_base
from nightcrew.runs.campaigns.editing import for_each_run
from nightcrew.runs.housekeeping import require_whole
from nightcrew.runs.lookup import OpenRun, here, open_run
from nightcrew.runs.steering import Order, give

LEAST_DIGITS = 4


async def rollback(name: str | None, nats: str | None, commit: str | None) -> None:
    async with open_run(name, nats, steering=commit is not None) as opened:
        state = await opened.state()
        listing = "\n".join(
            f"  {state.as_delivered(landing.head)[:10]}  {some(landing.tasks, 8) or 'the base'}"
            for landing in reversed(state.landings)
        )
        if commit is None:
            screen.show(
                f"States that passed the gate, newest first, with what each added:\n{listing}"
            )
            return
        await require_whole(opened.log)
        if state.rewrites.rebase:
            raise NightcrewError(
                f"The rebase onto {state.base[:10]} is not finished, so the branch's commits are "
                "not the run's. Let the run finish it first."
            )
        repository = here()[0]
        commit = (repository and repository.commit(commit)) or commit
        heads = [landing.head for landing in state.landings]
        matches = [
            head
            for head in heads
            if state.as_delivered(head).startswith(commit) and len(commit) >= LEAST_DIGITS
        ]
        if len(matches) != 1:
            raise NightcrewError(
                f"{commit} is not a state that passed the gate. These are:\n{listing}"
            )
        if matches[0] == state.head:
            screen.say("The branch is there already.")
            return
        undone = [t for later in state.landings[heads.index(matches[0]) + 1 :] for t in later.tasks]
        words = (
            f"Rolled back from {state.branch_head[:10]} to {state.as_delivered(matches[0])[:10]}, "
            f"and reopened {count(len(undone), 'task')}: {some(undone)}."
        )
        told = await give(opened, state, Order(words, (RolledBack(matches[0]),), needs_roles=True))
        # A run that is going moves its branch itself.
        if opened.folder and not opened.attended:
            checkout = Path(state.run_spec.source.checkout or opened.folder.git_dir)
            branch = Branch(Repository(checkout), opened.folder, state.mission.branch)
            bundles = Bundles(opened.log.bus, opened.log.run)
            if obstacle := await branch.follow(await opened.state(), bundles):
                screen.say(obstacle)
            # Only the mission file knows the remote, as its URL may hold a password.
            if was_pushed(opened.folder):
                screen.say("The branch on the remote follows at the next `nightcrew run`.")
        if still_open := [
            one_line(p.url, 500) for p in await links.read(opened.log) or () if p.state == "open"
        ]:
            screen.say(
                "Until `nightcrew run` or `submit --wait` next comes to rest, these may hold what "
                f"was rolled back: {some(still_open, 20)}"
            )
        screen.say(told)


async def rebase(file: Path, nats: str | None, name: str | None) -> None:
    await for_each_run(file, nats, name, _rebase)


async def _rebase(project: Project, opened: OpenRun) -> None:
    source = project.run_spec.source
    state = await opened.state()
    await require_whole(opened.log)
    if source.base == state.base:
        screen.say(await give(opened, state, _staying(state, source)))
        return
    ours = (*state.branch_heads[1:], *(landing.head for landing in state.landings))
    if source.base in ours:
        raise NightcrewError(
            f"repo.base names the run's own work, on {state.mission.branch}. "
            "Switch to the branch that has moved on."
        )
    if state.mission.planner.initialize:
        raise NightcrewError(
            "A run that builds from nothing has no base that passes its gate. "
            f"Once it has ended, rebase {state.mission.branch} with git."
        )
    if not state.landings:
        raise NightcrewError("Nothing has passed the gate yet. Use `nightcrew run --fresh`.")
    bundles = Bundles(opened.log.bus, opened.log.run)
    await bundles.send_source(source)
    await send_base(project, bundles, shared=not opened.folder)
    words = (
        f"The run moves to {source.base[:10]} if the gate passes there. Changes that still "
        "apply are gated again, and only the others are redone."
    )
    screen.say(await give(opened, state, Order(words, (BaseMoved(source),), needs_roles=True)))


def _staying(state: State, source: Source) -> Order:
    base = source.base[:10]
    if other := state.rewrites.next_source:
        words = f"The run stays on {base}, and does not move to {other.base[:10]}."
        return Order(words, (BaseMoved(source),))
    rest = " `nightcrew retry` finishes the rebase." * bool(state.rewrites.rebase and state.ended)
    return Order(f"The run is on {base} already.{rest}")
