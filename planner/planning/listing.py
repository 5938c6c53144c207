"""Plans that need no model: the paths of `find` or `glob`, or the tasks of a file."""

import os
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from msgspec.structs import replace

from common.base.text import count, one_line, some
from common.base.threads import blocking
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.scope import patterns
from common.domain.mission.task import Finding, Task
from common.domain.protocol.jobs import Failed, Planned
from common.git.cache import Cache
from common.git.links import Links
from common.runtime.workspaces.find_command import MAX_TASKS, BadListing, found_paths
from common.runtime.workspaces.findings_command import MOST_LISTED, by_rule, findings_in
from common.runtime.workspaces.workspace import Workspace
from planner.planning import validate


async def list_tasks(
    run_spec: RunSpec,
    cache: Cache,
    commit: str,
    workspace: Callable[[], AbstractAsyncContextManager[Workspace]],
    covered: tuple[str, ...] = (),
) -> Planned | Failed:
    """`covered` are paths that earlier iterations have dealt with."""
    planner, entries = run_spec.mission.planner, await blocking(cache.entries, commit)
    tracked, links = [os.fsdecode(path) for path in entries], Links(cache.objects, entries.get)
    left_out: list[str] = []
    try:
        if planner.file:
            return _from_file(run_spec, tracked, links)
        if planner.findings:
            async with workspace() as ready:
                return _from_findings(run_spec, await findings_in(ready), covered)
        if planner.find:
            async with workspace() as ready:
                paths, said, untracked = await found_paths(ready, planner.find, tracked)
            source, listed = "planner.find", set(paths)
            left_out += [f"{count(untracked, 'untracked path')} left out"] * bool(untracked)
            # A link that is printed without its file may be what the command is after.
            paths = [p for p in paths if (real := links.target(p)) == p or real not in listed]
        else:
            said = ""
            globs = (planner.glob,) if isinstance(planner.glob, str) else planner.glob or ()
            matched = [path for pattern in globs for path in validate.glob(pattern, tracked)]
            # `sed -i` replaces a link with a copy, and other editors write outside the scope.
            source, paths = "planner.glob", links.followed(matched)
            if astray := list(dict.fromkeys(one_line(p) for p in matched if not links.target(p))):
                left_out.append(f"links that lead to no tracked file left out: {some(astray)}")
        return _from_paths(run_spec, source, paths, covered, said, left_out)
    except BadListing as error:
        return Failed(error.rejection)


def _from_findings(run_spec: RunSpec, findings: list[Finding], covered: tuple[str, ...]) -> Planned:
    by_path: dict[str, list[Finding]] = {}
    for finding in findings:
        by_path.setdefault(finding.path, []).append(finding)
    planned = _from_paths(run_spec, "planner.findings", sorted(by_path), covered, "", [])
    tasks = (
        replace(task, findings=tuple(f for p in task.paths for f in by_path[p][:MOST_LISTED]))
        for task in planned.tasks
    )
    return Planned(tuple(tasks), planned.remark, by_rule(findings))


def _from_file(run_spec: RunSpec, tracked: list[str], links: Links) -> Planned:
    name = run_spec.mission.planner.file
    tasks, problems = validate.resolve(run_spec.listed, tracked)
    if problems:
        raise BadListing(f"The tasks in {name} do not fit the repository.", "\n".join(problems))

    def past_links(task: Task, written: Task) -> Task:
        """A link that is named outright stays."""
        paths = (p if p in written.paths else links.target(p) for p in task.paths)
        return replace(task, paths=tuple(dict.fromkeys(filter(None, paths))) or task.paths)

    tasks = tuple(map(past_links, tasks, run_spec.listed))
    return Planned(tasks, "" if tasks else f"{name} lists no tasks, so there is nothing to do")


def _from_paths(
    run_spec: RunSpec,
    source: str,
    found: list[str],
    covered: tuple[str, ...],
    said: str,
    left_out: list[str],
) -> Planned:
    seen, protected = frozenset(covered), patterns(run_spec.protect)
    fresh = [path for path in dict.fromkeys(found) if path not in seen]
    paths = [path for path in fresh if not protected.match_file(path)]
    if odd := [one_line(path) for path in paths if re.search("[\ud800-\udfff]", path)]:
        raise BadListing(
            f"{source} matched names that are not UTF-8: {some(odd)}. Rename them, "
            "leave them out, or name their folder."
        )
    size = run_spec.mission.planner.group
    groups = [tuple(paths[start : start + size]) for start in range(0, len(paths), size)]
    if len(groups) > MAX_TASKS:
        raise BadListing(
            f"{source} gives {len(groups):,} tasks, and a run takes {MAX_TASKS:,}. "
            "Raise planner.group, or split the mission."
        )
    nothing = "no new path" if covered else "nothing, so there is nothing to do"
    remarks = [] if paths else [f"{source} matched {nothing}"]
    if said and not found:
        remarks.append(f"it said: {said}")
    if refused := len(fresh) - len(paths):
        remarks.append(f"{count(refused, 'protected path')} left out")
    remarks += left_out
    tasks = (Task(f"t{n}", some(g, 2), paths=g, kind="group") for n, g in enumerate(groups, 1))
    return Planned(tuple(tasks), "; ".join(remarks))
