"""`nightcrew lessons`"""

from pathlib import Path

from common.base.errors import NightcrewError
from common.base.text import count, some
from common.git.repository import Repository
from nightcrew.host import screen
from nightcrew.runs.lessons import LessonStore
from nightcrew.runs.lookup import here


async def lessons(doomed: tuple[str, ...], clear: bool) -> None:
    memory = LessonStore(here()[0] or Repository(Path.cwd()))
    known = {lesson.id: lesson for lesson in memory.lessons()}
    if unknown := [name for name in doomed if name not in known]:
        raise NightcrewError(f"There is no lesson {some(unknown)}. `nightcrew lessons` lists them.")
    if clear or doomed:
        memory.forget(known if clear else doomed)
        screen.say(f"Deleted {count(len(known if clear else set(doomed)), 'lesson')}.")
    elif not known:
        screen.say("No lesson has been learned in this repository.")
    else:
        for lesson in known.values():
            screen.show(
                f"{lesson.id}  {lesson.text}\n        from task {lesson.task} of run {lesson.run}"
            )
