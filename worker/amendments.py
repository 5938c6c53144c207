"""Lets a worker correct what a planner model got wrong about its task."""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from common.agent.context import calls_made
from common.agent.tool import Tool, ToolError
from common.base.text import one_line
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.scope import normal, path_fault, patterns
from common.domain.mission.task import CheckRepair, Task
from common.domain.protocol.conversation import ToolCall
from common.domain.protocol.steps import Step

AMEND = "amend_task"
MOST_PATHS = 200


class AmendTask(Struct):
    """Correct your task where its planner was wrong. `paths` are added to your scope.
    `obsolete_tests` are files from which you may then delete tests. If the check has a bug, give
    the corrected command in `check`, or name in `check_files` its protected scripts that you will
    mend. The reviewer must consent to a deleted test and to a repaired check."""

    reason: str
    paths: tuple[str, ...] = ()
    obsolete_tests: tuple[str, ...] = ()
    check: str = ""
    check_files: tuple[str, ...] = ()


class Amendments:
    """A job's task as amended so far, by earlier holders too."""

    def __init__(self, run_spec: RunSpec, task: Task, earlier: Iterable[Step]) -> None:
        self._run_spec, self.task = run_spec, task
        self.tool = Tool(AMEND, AmendTask, self._act)
        for call, result in calls_made(earlier):
            if call.name == AMEND and not result.failed:
                # The mission may have been edited since, and forbid it now.
                with suppress(ToolError):
                    self.task = amended(run_spec, self.task, self.tool.parse(call.arguments))

    async def _act(self, amendment: AmendTask, _: ToolCall) -> str:
        self.task = amended(self._run_spec, self.task, amendment)
        return "Amended."


def amended(run_spec: RunSpec, task: Task, amendment: AmendTask) -> Task:
    mission, command = run_spec.mission, amendment.check.strip()
    paths, obsolete, files = (
        _permitted(run_spec, amendment.paths),
        _permitted(run_spec, amendment.obsolete_tests),
        _permitted(run_spec, amendment.check_files, of_check=True),
    )
    if not (paths or obsolete or files or command):
        raise ToolError("This amends nothing. Give paths, obsolete_tests, check or check_files.")
    if (obsolete or files or command) and not mission.judge.model:
        raise ToolError("That needs a reviewer's consent, and this mission sets no judge.model.")
    if files or command:
        if not task.check or task.check == mission.planner.check:
            raise ToolError("Only a check that a model wrote can be repaired, and not the user's.")
        before = task.check_repair.command if task.check_repair else None
        files = _union(task.repaired_files, files)
        repair = CheckRepair(one_line(amendment.reason, 600), command or before, files)
        task = replace(task, check_repair=repair)
    # What repo.allow covers is in every task's scope, as anything is in that of one with no paths.
    if task.paths and not mission.repo.allow:
        task = replace(task, widened=_union(task.widened, (*paths, *obsolete)))
    return replace(task, obsolete_tests=_union(task.obsolete_tests, obsolete))


def _permitted(
    run_spec: RunSpec, written: tuple[str, ...], *, of_check: bool = False
) -> tuple[str, ...]:
    if len(written) > MOST_PATHS:
        raise ToolError(f"Give at most {MOST_PATHS} paths. A path may be a folder.")
    allow, paths = run_spec.mission.repo.allow, tuple(normal(path) or path for path in written)
    for path in paths:
        by_model = patterns(run_spec.protected_by_model).match_file(path)
        if fault := path_fault(path):
            pass
        elif patterns(run_spec.protected_by_user).match_file(path):
            fault = "is protected by the user, and can never change."
        elif allow and not patterns(allow).match_file(path):
            fault = f"is outside repo.allow ({', '.join(allow)}), and cannot change."
        elif by_model and not of_check:
            fault = "is protected. If it is a script of your check, name it in check_files."
        elif of_check and not by_model:
            fault = "is not among the check files that the initializer protected."
        if fault:
            raise ToolError(f"{one_line(path)} {fault}")
    return paths


def _union(some: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*some, *more)))
