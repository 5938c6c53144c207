"""Plans that need no model: the paths of `find` or `glob`, or the tasks of a file."""

import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from common.bench import Bench
from common.charter import Charter
from common.finding import MAX_TASKS, BadListing, found_paths
from common.git.cache import Cache
from common.jobs import Failed, Planned
from common.scope import patterns
from common.task import Task
from common.text import count, one_line, some
from common.threads import blocking
from planner import validate


async def list_tasks(
    charter: Charter,
    cache: Cache,
    commit: str,
    bench: Callable[[], AbstractAsyncContextManager[Bench]],
    covered: tuple[str, ...] = (),
) -> Planned | Failed:
    """`covered` are paths that earlier iterations have dealt with."""
    planner, tracked = charter.mission.planner, await blocking(cache.tracked, commit)
    try:
        if planner.file:
            return _from_file(charter, tracked)
        if planner.find:
            async with bench() as ready:
                paths, said = await found_paths(ready, planner.find, tracked)
            source = "planner.find"
        else:
            said = ""
            globs = (planner.glob,) if isinstance(planner.glob, str) else planner.glob or ()
            source, paths = "planner.glob", [p for g in globs for p in validate.glob(g, tracked)]
        return _from_paths(charter, source, paths, covered, said)
    except BadListing as error:
        return Failed(error.rejection)


def _from_file(charter: Charter, tracked: list[str]) -> Planned:
    name = charter.mission.planner.file
    tasks, problems = validate.resolve(charter.listed, tracked)
    if problems:
        raise BadListing(f"The tasks in {name} do not fit the repository.", "\n".join(problems))
    return Planned(tasks, "" if tasks else f"{name} lists no tasks, so there is nothing to do")


def _from_paths(
    charter: Charter, source: str, found: list[str], covered: tuple[str, ...], said: str
) -> Planned:
    seen, protected = frozenset(covered), patterns(charter.protect)
    fresh = [path for path in dict.fromkeys(found) if path not in seen]
    paths = [path for path in fresh if not protected.match_file(path)]
    if odd := [one_line(path) for path in paths if re.search("[\ud800-\udfff]", path)]:
        raise BadListing(
            f"{source} matched names that are not UTF-8: {some(odd)}. Rename them, "
            "leave them out, or name their folder."
        )
    size = charter.mission.planner.group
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
    if left_out := len(fresh) - len(paths):
        remarks.append(f"{count(left_out, 'protected path')} left out")
    tasks = (Task(f"t{n}", some(g, 2), paths=g, kind="group") for n, g in enumerate(groups, 1))
    return Planned(tuple(tasks), "; ".join(remarks))
