"""`nightcrew init`"""

from pathlib import Path

from common import sandbox
from common.base.errors import NightcrewError
from common.domain.mission.mission import SandboxSpec
from common.git.repository import Repository
from nightcrew.host import screen
from nightcrew.project.survey.starter import starter


async def init(file: Path) -> None:
    repository = Repository(file.parent.resolve())
    head = repository.commit("HEAD")
    text = starter(repository.root, repository.tracked(head) if head else [], _mounts)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(text)
    except FileExistsError:
        raise NightcrewError(f"{file} exists already. Edit it, or give another name.") from None
    screen.say(f"Wrote {file}. Set its goal and its worker, then try it with `nightcrew check`.")


def _mounts() -> bool:
    return sandbox.choose(SandboxSpec(), screen.say, models=False).mounts
