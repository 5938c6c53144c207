"""What a model has decided about tasks beyond their words, which a person should get to see."""

from collections import Counter
from collections.abc import Iterable

from common.base.text import count, printable, some
from common.domain.mission.task import Task
from common.domain.state.state import State


def family_commands(tasks: Iterable[Task]) -> list[str]:
    """Each command is given whole, since a person may be about to approve it."""
    sizes = Counter((task.family, task.command) for task in tasks if task.command)
    return [
        printable(f"{name} runs the planner's command in {count(size, 'task')}: {command}")
        for (name, command), size in sizes.items()
    ]


def plan_approval(state: State, tasks: tuple[str, ...]) -> str:
    commands = family_commands(state.tasks.rows[task].task for task in tasks)
    return "\n".join([f"The plan of {count(len(tasks), 'task')} waits for approval.", *commands])


def amendments(task: Task) -> dict[str, str]:
    found = {
        "Widened to": some(task.widened, 20),
        "May delete tests in": some(task.obsolete_tests, 20),
    }
    if repair := task.check_repair:
        parts = [f"it was `{task.check}`"] * bool(repair.command) + list(repair.files)
        found["Check repaired"] = f"{repair.reason} ({some(parts)})"
    return {name: text for name, text in found.items() if text}
