"""Tasks as a model writes them, and what must hold before they become a plan."""

from collections.abc import Sequence

from msgspec import Struct

from common.agent.prompt import bullets
from common.agent.tool import ToolError
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Task
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import fill
from planner.planning import validate

MAX_TASKS = 2000
PROBLEMS_SHOWN = 20


class Proposed(Struct):
    id: str
    title: str
    description: str = ""
    paths: tuple[str, ...] = ()
    check: str = ""
    after: tuple[str, ...] = ()

    def task(self) -> Task:
        check = self.check.strip() or None
        return Task(self.id, self.title, self.description, self.paths, check, self.after)


def accepted(
    tasks: Sequence[Task],
    run_spec: RunSpec,
    tracked: Sequence[str],
    *,
    within: tuple[str, ...] = (),
    further: Sequence[str] = (),
) -> tuple[Task, ...]:
    """The tasks in their normal form. Otherwise, a `ToolError` that lists what to repair."""
    problems = [*further, *validate.structure(tasks)]
    if sum(not task.family for task in tasks) > MAX_TASKS:
        problems.append(f"A plan has at most {MAX_TASKS} tasks.")
    if not problems:
        tasks, problems = validate.resolve(tasks, tracked)
        allow = run_spec.mission.repo.allow
        problems += validate.out_of_scope(
            tasks, allow=allow, protect=run_spec.protect, within=within, tracked=tracked
        )
    hand_back(problems)
    return tuple(tasks)


async def require_failing_checks(workspace: Workspace, tasks: Sequence[Task]) -> None:
    """A check that passes before its task is done would prove nothing about it."""
    problems, commit = [], workspace.worktree.commit
    passes: dict[str, bool] = {}
    for task in tasks:
        if task.check and task.kind == "feature":
            command = fill(task.check, task.paths)
            if command not in passes:
                workspace.announce(task, 1, "")
                passes[command] = (await workspace.run(command)).ok
                await workspace.restore(commit)
            if passes[command]:
                problems.append(
                    f"The check of {task.id} passes already. Give one that fails until the task "
                    "is done, or none, or drop the task if it is not needed."
                )
    hand_back(problems)


def hand_back(problems: Sequence[str]) -> None:
    if problems:
        raise ToolError(f"This cannot be used yet.\n{bullets([*problems[:PROBLEMS_SHOWN]])}")
