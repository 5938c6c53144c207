"""A plan as a model writes it, in one piece or in several."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from common.agent.context import calls_made
from common.agent.tool import Tool, ToolError, parse
from common.base.text import count
from common.domain.mission.scope import normal
from common.domain.mission.task import Task
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.steps import Step
from planner.planning.proposal import Proposed

ADD, SUBMIT = "add_tasks", "submit_plan"


class PlannedTask(Proposed):
    find: str = ""
    command: str = ""
    group: Annotated[int, Meta(ge=1)] = 1
    obsolete_tests: tuple[str, ...] = ()
    delegate: bool = False

    def task(self) -> Task:
        obsolete = tuple(normal(path) or path for path in self.obsolete_tests)
        task = replace(
            super().task(), command=self.command.strip() or None, obsolete_tests=obsolete
        )
        if task.paths:
            task = replace(task, paths=(*task.paths, *obsolete))
        return replace(task, kind="area") if self.delegate else task


class AddTasks(Struct):
    """Keep a part of a plan that is too long for one reply. submit_plan includes every part."""

    tasks: tuple[PlannedTask, ...]


class Plan(Struct):
    """Submit the plan. To repair one that was handed back, set `amend` and give only the tasks
    that are new or changed. `drop` takes tasks out by their ids."""

    tasks: tuple[PlannedTask, ...]
    amend: bool = False
    drop: tuple[str, ...] = ()


class PlanParts:
    """What a job's model has said of its plan so far, also to earlier holders."""

    def __init__(self, earlier: Iterable[Step]) -> None:
        self._added: list[PlannedTask] = []
        self._submitted: list[PlannedTask] = []
        self.tool = Tool(ADD, AddTasks, self._act)
        for call, _ in calls_made(earlier):
            with suppress(ToolError):
                if call.name == ADD:
                    self._add(self.tool.parse(call.arguments))
                elif call.name == SUBMIT:
                    self.submit(parse(SUBMIT, Plan, call.arguments))

    @property
    def entries(self) -> list[PlannedTask]:
        return _replaced(self._added, self._submitted)

    def submit(self, plan: Plan) -> None:
        """Doing this twice with one plan changes nothing more."""
        kept = self._submitted if plan.amend or plan.drop else []
        self._added = [entry for entry in self._added if entry.id not in plan.drop]
        self._submitted = _replaced([e for e in kept if e.id not in plan.drop], plan.tasks)

    def _add(self, part: AddTasks) -> None:
        ids = {entry.id for entry in part.tasks}
        self._added = _replaced(self._added, part.tasks)
        self._submitted = [entry for entry in self._submitted if entry.id not in ids]

    async def _act(self, part: AddTasks, _: ToolCall) -> str:
        self._add(part)
        return f"The parts hold {count(len(self._added), 'task')} so far."


def _replaced(old: Iterable[PlannedTask], new: Iterable[PlannedTask]) -> list[PlannedTask]:
    """Two tasks of one id in one part both stay, so that the plan is handed back for it."""
    new = list(new)
    ids = {entry.id for entry in new}
    return [*(entry for entry in old if entry.id not in ids), *new]
