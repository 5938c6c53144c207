"""A family: one entry of a plan that stands for a task on each path that its `find` prints."""

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from common.agent.prompt import fenced, joined
from common.base.text import clip, one_line, some
from common.base.threads import blocking
from common.domain.mission.scope import patterns
from common.domain.mission.task import Change, Refused, Rejection, Task
from common.git.links import Links
from common.runtime.workspaces.find_command import found_paths
from common.runtime.workspaces.workspace import Workspace
from planner.planning.plan_parts import PlannedTask

MAX_MEMBERS, MAX_LINKS = 20_000, 200_000
TRIED, EVIDENCE_BYTES = 5, 1200


class BadFamily(Exception):
    """Its message says what the planner has to repair."""


async def members(workspace: Workspace, entry: PlannedTask, tracked: list[str]) -> list[Task]:
    run_spec, cache, head = workspace.run_spec, workspace.worktree.cache, workspace.worktree.base
    if entry.paths or entry.delegate or entry.obsolete_tests:
        raise BadFamily("has a `find`, so leave out paths, delegate and obsolete_tests.")
    if not run_spec.check(model := entry.task()):
        raise BadFamily("needs a check, with {paths} in it, which tells what is left to do.")
    try:
        printed = (await found_paths(workspace, entry.find, tracked)).paths
    except Refused as error:
        reason = error.rejection.reason.replace("planner.find", "it")
        raise BadFamily(
            joined(f"has a bad `find`: {reason}", fenced(error.rejection.output))
        ) from None
    finally:
        await workspace.restore(head)
    if absent := [one_line(path) for path in printed if not cache.entry(head, path)]:
        raise BadFamily(f"has a `find` that printed what is no tracked path: {some(absent)}.")
    links = Links(cache.objects, lambda path: cache.entry(head, os.fsdecode(path)))
    paths = [p for p in links.followed(printed) if not patterns(run_spec.protect).match_file(p)]
    if odd := [one_line(path) for path in paths if re.search("[\ud800-\udfff]", path)]:
        raise BadFamily(f"has a `find` that printed names that are not UTF-8: {some(odd)}.")
    if not paths:
        raise BadFamily("has a `find` that printed no path that may change. Correct it or drop it.")
    groups = [tuple(paths[at : at + entry.group]) for at in range(0, len(paths), entry.group)]
    if len(groups) > MAX_MEMBERS:
        raise BadFamily(
            f"would be {len(groups):,} tasks. Raise `group`, to make {MAX_MEMBERS:,} or fewer."
        )
    model = replace(model, kind="group", family=entry.id)
    return [
        replace(model, id=f"{entry.id}-{n}", title=f"{entry.title} ({some(group, 2)})", paths=group)
        for n, group in enumerate(groups, 1)
    ]


def linked(tasks: Sequence[Task]) -> list[Task]:
    """To come after a family is to come after each of its tasks."""
    ids: dict[str, list[str]] = {}
    for task in tasks:
        ids.setdefault(task.family or task.id, []).append(task.id)
    if sum(len(ids[name]) for task in tasks for name in task.after) > MAX_LINKS:
        raise BadFamily(
            "Too many tasks would each come after a whole family. Raise `group`, or leave the "
            "later ones for the next iteration."
        )
    return [replace(t, after=tuple(one for name in t.after for one in ids[name])) for t in tasks]


async def try_out(workspace: Workspace, family: Sequence[Task]) -> None:
    """On a few of its tasks, from all over the list. Raises `BadFamily`."""
    sample = family[:: max(1, len(family) // TRIED)][:TRIED]
    check, head = workspace.run_spec.check(sample[0]), workspace.worktree.base
    assert check
    needed, failures = 0, []
    for task in sample:
        workspace.announce(task, 1, "")
        needed += bool(await workspace.require("check, on trial,", "check", check, task.paths))
        await workspace.restore(head)
        if task.command and (failure := await _try_command(workspace, task, task.command, check)):
            failures.append(f"On {some(task.paths, 2)}, {failure}")
    if not needed:
        paths = some([path for task in sample for path in task.paths])
        raise BadFamily(
            f"has a check that passes already, on {paths}. Give one that fails until then."
        )
    if 2 * len(failures) > len(sample):
        advice = (
            f"has a command that failed on {len(failures)} of the {len(sample)} tasks that it was "
            "tried on. Repair it, narrow `find` to what it can do, or leave it out."
        )
        raise BadFamily(joined(advice, *failures[:2]))


async def _try_command(workspace: Workspace, task: Task, command: str, check: str) -> str | None:
    """What went wrong, if anything did."""
    cache, head = workspace.worktree.cache, workspace.worktree.base
    try:
        failure = await workspace.require("command, on trial,", "command", command, task.paths)
        change = await workspace.snapshot("trial")
        if overstep := workspace.run_spec.trespass(await blocking(cache.changed, change), task):
            raise BadFamily(
                f"has a command that, run on {some(task.paths, 2)}, {overstep.reason}. "
                "It must change only {paths}."
            )
        if task.after:
            # Its check may need what the tasks before it have yet to make.
            failure = failure or (
                Rejection("unchanged", "it did nothing") if change.empty else None
            )
        else:
            failure = failure or await workspace.require(
                "check, on trial,", "check", check, task.paths
            )
        return await _described(workspace, failure, change) if failure else None
    except Refused as error:
        return error.rejection.reason
    finally:
        await workspace.restore(head)


async def _described(workspace: Workspace, failure: Rejection, change: Change) -> str:
    diff = (await blocking(workspace.worktree.cache.diff, change)).decode(errors="replace")
    made = fenced(clip(workspace.secrets.mask(diff), EVIDENCE_BYTES))
    output = fenced(clip(failure.output, EVIDENCE_BYTES))
    return joined(
        f"{failure.reason}.", output, f"Its change:\n{made}" if made else "It changed nothing."
    )
