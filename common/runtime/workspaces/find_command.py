"""Runs `planner.find`, and reads the paths that it prints."""

import codecs
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from common.base.text import one_line, uncoloured
from common.base.threads import blocking
from common.domain.mission.scope import folders_above, normal, within
from common.domain.mission.task import Refused, Rejection
from common.runtime.workspaces.workspace import Workspace
from common.sandbox import Outcome
from common.sandbox.lost_errors import failed_search, missing_program
from common.test_runners.evidence import evidence

MAX_TASKS, MAX_PATHS = 100_000, 500_000

# These exit with 1 (or with 123 under xargs) to say that nothing matched.
_SEARCHES = re.compile(r"\b([ef]?grep|rg|ag|ack)\b")
# A pipeline has the exit code of its last command, so this is all that shows an earlier one failed.
_BROKE = re.compile(
    r": (command )?not found$|No such file|No module named|Permission denied"
    r"|^(\S+: )?(fatal|error|usage|unrecognized|invalid|unknown)\b|^Traceback",
    re.IGNORECASE | re.MULTILINE,
)
_QUOTED = re.compile(rb'"([^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})+"')


class BadListing(Refused):
    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(Rejection("plan", reason, output))


class Found(NamedTuple):
    paths: list[str]
    # The last line of its standard error.
    remark: str = ""
    # How many it printed that are carried, in a submodule, or made by set-up.
    untracked: int = 0


async def found_paths(workspace: Workspace, command: str, tracked: list[str]) -> Found:
    outcome = await workspace.run(command, keep_stdout=True)
    errors = uncoloured(outcome.output).strip()
    no_match = outcome.code in (1, 123) and not outcome.output and _SEARCHES.search(command)
    if not outcome.ok and not (no_match and (outcome.code == 123 or not outcome.stdout)):
        failure = workspace.rejection("command", "plan", command, outcome)
        raise BadListing(
            f"planner.find failed: {failure.reason}. Correct it so that it prints one path a line.",
            failure.output or os.fsdecode(outcome.stdout[:2000]).encode(errors="replace").decode(),
        )
    is_empty = not outcome.stdout.strip()
    # A folder that is missing leaves the other folders' paths as good as they were.
    if (
        (is_empty and printed_an_error(errors))
        or missing_program(command, errors)
        or failed_search(command, errors, lambda _: True)
    ):
        hidden = workspace.explain_hidden(command, errors)
        remedy = hidden or "Correct it so that it prints one path a line"
        fault = "printed an error and no path" if is_empty else "failed in part"
        raise BadListing(f"planner.find {fault}. {remedy}.", evidence(outcome.output))
    paths, untracked = await blocking(_paths, workspace, outcome, tracked)
    return Found(paths, one_line(errors.rpartition("\n")[2], 200), untracked)


def printed_an_error(errors: str) -> bool:
    return bool(_BROKE.search(errors))


def advice_on_absent(paths: Sequence[str]) -> str:
    if re.match(r"[^:]+:\d+[:,]", paths[0]):
        return "planner.find must print only paths: end it with `| cut -d: -f1 | sort -u`"
    return "planner.find must print paths from the repository's root, or ones that the worker makes"


def _paths(workspace: Workspace, outcome: Outcome, tracked: list[str]) -> tuple[list[str], int]:
    known = {*tracked, *(folder for path in tracked for folder in folders_above(path))}
    roots = (f"{workspace.run_spec.source.checkout}/", f"{workspace.worktree.root}/")
    most = len(known) + min(MAX_TASKS * workspace.run_spec.mission.planner.group, MAX_PATHS)
    paths, untracked = dict[str, None](), 0
    for line in _lines(outcome.stdout, known):
        relative = next((line.removeprefix(r) for r in roots if line.startswith(r)), line)
        path = normal(relative)
        if path is None:
            if within(os.path.normpath(relative), (".", ".git")):
                continue
            raise BadListing(
                f"planner.find printed {one_line(line)}, which is outside the repository. "
                "Make it print paths from the repository's root."
            )
        # What is there but not tracked was carried in or made by set-up, and cannot be changed.
        carried = within(path, workspace.run_spec.source.carry)
        if path in known or not (carried or os.path.lexists(f"{workspace.worktree.root}/{path}")):
            paths[path] = None
        else:
            untracked += 1
        if len(paths) > most:
            raise BadListing(
                f"planner.find printed more than {most - len(known):,} paths that do not exist, "
                f"such as {one_line(path)}. Correct it so that it prints one path a line."
            )
    return list(paths), untracked


def _lines(output: bytes, known: set[str]) -> Iterator[str]:
    """Paths a line each, or each ended by a NUL. Git puts unusual ones in C-style quotes."""
    if b"\0" in output:
        yield from (os.fsdecode(name[0]) for name in re.finditer(rb"[^\0]+", output))
        return
    for raw in (found[0] for found in re.finditer(rb"[^\n]+", output)):
        line = os.fsdecode(raw)
        if line not in known and _QUOTED.fullmatch(raw):
            line = os.fsdecode(codecs.decode(raw[1:-1], "unicode_escape").encode("latin-1"))
        elif line not in known:
            line = uncoloured(line).strip()
        if line:
            yield line
