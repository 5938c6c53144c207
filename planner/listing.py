"""Plans that need no model: the paths of `find` or `glob`, or the tasks of a file."""

import codecs
import os
import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from common.bench import Bench
from common.charter import Charter
from common.git.cache import Cache
from common.jobs import Failed, Planned
from common.scope import folders_above, patterns, within
from common.task import Refused, Rejection, Task
from common.text import count, one_line, some
from common.threads import blocking
from planner import validate

MAX_TASKS = 100_000

# These exit with 1 (or with 123 under xargs) to say that nothing matched.
_SEARCHES = re.compile(r"\b([ef]?grep|rg|ag|ack)\b")


class _BadListing(Refused):
    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(Rejection("plan", reason, output))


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
                source, paths = "planner.find", await _find(ready, planner.find, tracked)
        else:
            globs = (planner.glob,) if isinstance(planner.glob, str) else planner.glob or ()
            source, paths = "planner.glob", [p for g in globs for p in validate.glob(g, tracked)]
        return _from_paths(charter, source, paths, covered)
    except _BadListing as error:
        return Failed(error.rejection)


def _from_file(charter: Charter, tracked: list[str]) -> Planned:
    name = charter.mission.planner.file
    tasks, problems = validate.resolve(charter.listed, tracked)
    if problems:
        raise _BadListing(f"The tasks in {name} do not fit the repository.", "\n".join(problems))
    return Planned(tasks, "" if tasks else f"{name} lists no tasks, so there is nothing to do")


def _from_paths(
    charter: Charter, source: str, found: list[str], covered: tuple[str, ...]
) -> Planned:
    seen, protected = frozenset(covered), patterns(charter.protect)
    fresh = [path for path in dict.fromkeys(found) if path not in seen]
    paths = [path for path in fresh if not protected.match_file(path)]
    if odd := [one_line(path) for path in paths if re.search("[\ud800-\udfff]", path)]:
        raise _BadListing(
            f"{source} matched names that are not UTF-8: {some(odd)}. Rename them, "
            "leave them out, or name their folder."
        )
    size = charter.mission.planner.group
    groups = [tuple(paths[start : start + size]) for start in range(0, len(paths), size)]
    if len(groups) > MAX_TASKS:
        raise _BadListing(
            f"{source} gives {len(groups):,} tasks, and a run takes {MAX_TASKS:,}. "
            "Raise planner.group, or split the mission."
        )
    nothing = "no new path" if covered else "nothing, so there is nothing to do"
    remarks = [] if paths else [f"{source} matched {nothing}"]
    if left_out := len(fresh) - len(paths):
        remarks.append(f"{count(left_out, 'protected path')} left out")
    tasks = (Task(f"t{n}", some(g, 2), paths=g, kind="group") for n, g in enumerate(groups, 1))
    return Planned(tuple(tasks), "; ".join(remarks))


async def _find(bench: Bench, command: str, tracked: list[str]) -> list[str]:
    outcome = await bench.run(command, keep_stdout=True)
    no_match = outcome.code in (1, 123) and not outcome.output and _SEARCHES.search(command)
    if not outcome.ok and not (no_match and (outcome.code == 123 or not outcome.stdout)):
        failure = bench.rejection("command", "plan", command, outcome)
        raise _BadListing(
            f"planner.find failed: {failure.reason}. Correct it so that it prints one path a line.",
            failure.output or os.fsdecode(outcome.stdout[:2000]).encode(errors="replace").decode(),
        )
    known = {*tracked, *(folder for path in tracked for folder in folders_above(path))}
    roots = (f"{bench.charter.source.checkout}/", f"{bench.worktree.root}/")
    paths = []
    for line in _lines(outcome.stdout, known):
        relative = next((line.removeprefix(r) for r in roots if line.startswith(r)), line)
        path = validate.normal(relative)
        if path is None:
            if within(os.path.normpath(relative), (".", ".git")):
                continue
            raise _BadListing(
                f"planner.find printed {one_line(line)}, which is outside the repository. "
                "Make it print paths from the repository's root."
            )
        # What is there but not tracked was carried in or made by set-up, and cannot be changed.
        carried = within(path, bench.charter.source.carry)
        if path in known or not (carried or os.path.lexists(bench.worktree.root / path)):
            paths.append(path)
    return paths


def _lines(output: bytes, known: set[str]) -> list[str]:
    """Paths a line each, or each ended by a NUL. Git puts unusual ones in C-style quotes."""
    if b"\0" in output:
        return [os.fsdecode(name) for name in output.split(b"\0") if name]
    lines = []
    for raw in output.split(b"\n"):
        line = os.fsdecode(raw)
        if line not in known and re.fullmatch(rb'"([^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})+"', raw):
            line = os.fsdecode(codecs.decode(raw[1:-1], "unicode_escape").encode("latin-1"))
        elif line not in known:
            line = line.strip()
        if line:
            lines.append(line)
    return lines
