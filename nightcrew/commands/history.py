"""The commands that rewrite a run's branch: `rollback` and `rebase`."""

from pathlib import Path

from common.bundles import Bundles
from common.errors import NightcrewError
from common.events import BaseMoved, RolledBack
from common.git.repository import Repository
from common.text import count, some
from nightcrew.branch import Branch
from nightcrew.commands.steer import confirm
from nightcrew.local.folder import RunFolder
from nightcrew.lookup import here, open_folder, open_run
from nightcrew.project import open_project
from nightcrew.session import send_base
from nightcrew.views import screen

LEAST_DIGITS = 4


async def rollback(name: str | None, nats: str | None, commit: str | None) -> None:
    async with open_run(name, nats, steering=commit is not None) as opened:
        state = await opened.state()
        listing = "\n".join(
            f"  {landing.head[:10]}  {some(landing.tasks, 8) or 'the base'}"
            for landing in reversed(state.landings)
        )
        if commit is None:
            screen.show(
                f"States that passed the gate, newest first, with what each added:\n{listing}"
            )
            return
        repository = here()[0]
        commit = (repository and repository.commit(commit)) or commit
        heads = [landing.head for landing in state.landings]
        matches = [
            head for head in heads if head.startswith(commit) and len(commit) >= LEAST_DIGITS
        ]
        if len(matches) != 1:
            raise NightcrewError(
                f"{commit} is not a state that passed the gate. These are:\n{listing}"
            )
        if matches[0] == state.head:
            screen.say("The branch is there already.")
            return
        undone = [t for later in state.landings[heads.index(matches[0]) + 1 :] for t in later.tasks]
        await opened.log.steer(RolledBack(matches[0]))
        # A run that is going moves its branch itself.
        if opened.folder and not opened.attended:
            checkout = Path(state.charter.source.checkout or opened.folder.git_dir)
            branch = Branch(Repository(checkout), opened.folder, state.mission.branch)
            bundles = Bundles(opened.log.bus, opened.log.run)
            if obstacle := await branch.follow(await opened.state(), bundles):
                screen.say(obstacle)
        confirm(
            opened,
            state,
            f"Rolled back from {state.head[:10]} to {matches[0][:10]}, "
            f"and reopened {count(len(undone), 'task')}: {some(undone)}.",
        )


async def rebase(file: Path, nats: str | None) -> None:
    project = open_project(file)
    name, source = project.mission.name, project.charter.source
    folder = RunFolder.of(project.repository, name)
    if not nats and not folder.store.exists():
        raise NightcrewError(f"The run {name} has not started. `nightcrew run` starts it.")
    async with open_run(name, nats) if nats else open_folder(folder) as opened:
        state = await opened.state()
        if source.base == state.base:
            screen.say(f"The run is on {source.base[:10]} already.")
            return
        if any(landing.head == source.base for landing in state.landings):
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
        await send_base(project, Bundles(opened.log.bus, opened.log.run))
        await opened.log.steer(BaseMoved(source))
        confirm(
            opened,
            state,
            f"The run moves to {source.base[:10]} if the gate passes there. Changes that still "
            "apply are gated again, and only the others are redone.",
        )
