"""The part of `nightcrew check` that tries the worker's command on one task."""

import os
import re
import stat
from collections.abc import Sequence
from itertools import islice
from textwrap import indent

from common.agent.prompt import describe_mission, describe_task, joined
from common.base.text import clip, count
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Refused, Rejection, Task
from common.git.cache import Cache
from common.runtime.workspaces.pool import WorkspacePool
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import Sandbox, fill
from nightcrew.project.checking.dry_run import Show

_DIFF_BYTES = 6000
_OUTPUT_BYTES = 2000
_FILES_SEARCHED = 5000


async def look_for_workers(workspace: Workspace, show: Show) -> None:
    """Warn of what a command names and would not find. None of them is run."""
    for command in filter(None, (rung.command for rung in workspace.run_spec.mission.worker)):
        program = re.match(r"\s*([\w./-]+)(\s|$)", command)
        if program and not (await workspace.run(f"command -v {program[1]}")).ok:
            show(f"Warning: the worker's program {program[1]} is not found in the sandbox.")
        if hidden := workspace.explain_hidden(command):
            show(f"Warning: the worker's command names a file that it cannot see. {hidden}.")


async def try_worker(
    run_spec: RunSpec,
    pool: WorkspacePool,
    box: Sandbox,
    cache: Cache,
    tasks: Sequence[Task],
    show: Show,
) -> None:
    first = run_spec.mission.worker[0]
    command = first.command
    done = {task.id for task in tasks if task.done}
    task = next((task for task in tasks if not task.done and done.issuperset(task.after)), None)
    if not (command and task):
        return
    if opening := "it would spend through worker.via" if first.via else _opening(box):
        show(f"Worker: not tried, since {opening}. `nightcrew run --pilot 1` tries it.")
        return
    async with pool.workspace(run_spec, box, run_spec.source.base, "clean") as workspace:
        workspace.announce(
            task, 1, joined(describe_mission(run_spec), describe_task(run_spec, task))
        )
        show(f"Worker: tried on {task.id}. Nothing is kept.")
        try:
            await _attempt(workspace, cache, task, fill(command, task.paths), show)
        except Refused as refusal:
            show(f"  Warning: this attempt would be refused: {refusal.rejection.reason}.")
            _quote(refusal.rejection.output, _OUTPUT_BYTES, show)


async def _attempt(
    workspace: Workspace, cache: Cache, task: Task, command: str, show: Show
) -> None:
    run_spec = workspace.run_spec
    outcome = await workspace.perform("command", command)
    if not outcome.ok:
        raise Refused(workspace.rejection("command", "command", command, outcome))
    change = await workspace.snapshot("check")
    changed = cache.changed(change)
    if change.empty:
        hidden = workspace.explain_hidden(command, outcome.output)
        show(f"  It changed nothing. {hidden or 'A task that needs no work is skipped'}.")
        _quote(outcome.output, _OUTPUT_BYTES, show)
    else:
        show(f"  It changed {count(len(changed), 'file')}:")
        _quote(
            workspace.secrets.mask(cache.diff(change).decode(errors="replace")), _DIFF_BYTES, show
        )
    failure: Rejection | None = run_spec.trespass(changed, task)
    if not failure and (check := run_spec.check(task)):
        await workspace.restore(change.commit)
        if not (failure := await workspace.require("check", "check", check, task.paths)):
            show("  The task's check passes.")
    if failure:
        raise Refused(failure)


def _opening(box: Sandbox) -> str | None:
    """How a command could spend, or leave something behind."""
    if box.kind == "none":
        return "there is no sandbox"
    for key in ("network", "hosts", "write"):
        if getattr(box.spec, key):
            return f"it could spend or write through sandbox.{key}"
    if socket := next(filter(_holds_socket, box.spec.read), None):
        return f"it could reach a service through a socket in {socket}"
    return None


def _holds_socket(name: str) -> bool:
    top = os.path.realpath(os.path.expanduser(name))
    below = (os.path.join(folder, file) for folder, _, files in os.walk(top) for file in files)
    paths = (top, *islice(below, _FILES_SEARCHED))
    return any(os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode) for path in paths)


def _quote(text: str, limit: int, show: Show) -> None:
    if text.strip():
        show(indent(clip(text.rstrip(), limit, head=2 / 3), "    ", lambda line: True))
