"""`nightcrew init`"""

from pathlib import Path

from common import sandbox
from common.base.errors import NightcrewError
from common.domain.mission.mission import SandboxSpec
from common.git.repository import Repository
from nightcrew.host import screen
from nightcrew.project.inputs.flaw import quoted
from nightcrew.project.survey.recipes import RECIPES
from nightcrew.project.survey.starter import starter


async def init(file: Path, agent: str | None = None) -> None:
    if agent is not None and agent not in RECIPES:
        raise NightcrewError(
            f"There is no recipe for the agent {quoted(agent)}. Choose claude, codex or aider, "
            "or leave --agent out and write worker.command and worker.via yourself."
        )
    recipe = RECIPES[agent] if agent else None
    repository = Repository(file.parent.resolve())
    head = repository.commit("HEAD")
    text = starter(repository.root, repository.tracked(head) if head else [], _mounts, recipe)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise NightcrewError(f"{file} exists already. Edit it, or give another name.") from None
    todo = (
        f"its goal and planner.find, export {recipe.key}" if recipe else "its goal and its worker"
    )
    screen.say(f"Wrote {file}. Set {todo}, then try it with `nightcrew check`.")


def _mounts() -> bool:
    return sandbox.choose(SandboxSpec(), screen.say, models=False).mounts
