"""The part of `nightcrew check` that lists the tasks."""

from common.base.errors import NightcrewError
from common.base.text import count, one_line, some
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Task
from common.domain.protocol.jobs import Failed
from common.git.cache import Cache
from common.runtime.workspaces.find_command import advice_on_absent
from common.runtime.workspaces.pool import WorkspacePool
from common.sandbox import Sandbox
from nightcrew.project.checking.dry_run import Show
from planner.planning.listing import list_tasks


async def try_listing(
    run_spec: RunSpec, pool: WorkspacePool, box: Sandbox, cache: Cache, show: Show
) -> tuple[Task, ...]:
    base = run_spec.source.base
    if model := run_spec.mission.planner.model:
        show(f"Tasks: {model} plans them when the run starts.")
        return ()
    plan = await list_tasks(
        run_spec, cache, base, lambda: pool.workspace(run_spec, box, base, "clean")
    )
    if isinstance(plan, Failed):
        raise NightcrewError(f"{plan.rejection.reason}\n{plan.rejection.output}".rstrip())
    done = sum(task.done for task in plan.tasks)
    size = (
        f"{len(plan.tasks) - done:,} to do, {done:,} done"
        if done
        else count(len(plan.tasks), "task")
    )
    show(f"Tasks: {size}" + (f"; {plan.remark}" if plan.remark else ""))
    for task in plan.tasks:
        title = ", ".join(task.paths) if task.kind == "group" else task.title
        after = f" (after {some(task.after)})" if task.after else ""
        show(f"  {task.id}  {one_line(title, 1000)}{' (done)' if task.done else after}")
    found = (path for task in plan.tasks if task.kind == "group" for path in task.paths)
    if absent := [one_line(path) for path in found if not cache.entry(base, path)]:
        show(
            f"Warning: the repository has no {some(absent)}. A task fails unless its worker makes "
            f"such a path. {advice_on_absent(absent)}."
        )
    return plan.tasks
