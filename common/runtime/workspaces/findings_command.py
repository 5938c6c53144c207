"""Runs `planner.findings`, and ties what it reports to the repository's files."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from msgspec.structs import replace

from common.base.text import one_line, some, uncoloured
from common.base.threads import blocking
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.scope import patterns
from common.domain.mission.task import Finding
from common.findings import sarif, text
from common.findings.silencing import silencing
from common.git.cache import Cache
from common.git.trees import TreeEdit
from common.runtime.workspaces.find_command import BadListing, printed_an_error
from common.runtime.workspaces.workspace import RECORDED_BYTES, Workspace
from common.sandbox import Outcome
from common.sandbox.lost_errors import missing_program
from common.test_runners.evidence import evidence

MOST_RULES, MOST_LISTED = 200, 50

_SARIF_START = re.compile(r"\A\s*\{|^\{", re.MULTILINE)
_OTHER_FORMAT = re.compile(r'^(\[\s*\{\s*"|<\?xml )', re.MULTILINE)
# A command that changes its folder once, before all else.
_BEGINS_IN = re.compile(r"\s*cd\s+([^\s;&]+)\s*(?:&&|;|\n)(?!.*\bcd\s).*", re.DOTALL)


async def findings_in(workspace: Workspace) -> list[Finding]:
    """Raises `BadListing` unless the command has looked, and all that it says can be read."""
    command = workspace.run_spec.mission.planner.findings
    assert command
    outcome = await workspace.run(command, keep_stdout=True, kept=RECORDED_BYTES)
    return await blocking(_read, workspace, command, outcome)


def by_rule(findings: Iterable[Finding]) -> dict[str, int]:
    """The commonest first. Beyond `MOST_RULES`, they are counted together."""
    rules = Counter(finding.rule for finding in findings)
    kept = Counter(dict(rules.most_common(MOST_RULES)))
    return dict(kept + Counter(other=rules.total() - kept.total()))


def listed(findings: Sequence[Finding]) -> str:
    rest = len(findings) - MOST_LISTED
    return "\n".join([*map(str, findings[:MOST_LISTED]), *[f"and {rest:,} more"] * (rest > 0)])


def silenced(cache: Cache, run_spec: RunSpec, edits: Iterable[TreeEdit]) -> str | None:
    """How a change hides findings, if the mission is about findings and does not allow that."""
    mission = run_spec.mission
    for edit in edits if mission.planner.findings else ():
        path = os.fsdecode(edit.path)
        how = silencing(one_line(path), cache.text(edit.old), cache.text(edit.new))
        if how and not patterns(mission.judge.relax).match_file(path):
            return how
    return None


def _read(workspace: Workspace, command: str, outcome: Outcome) -> list[Finding]:
    printed = uncoloured(outcome.stdout.decode("utf-8-sig", "replace"))
    errors = uncoloured(outcome.output)

    def failed(how: str) -> BadListing:
        remedy = workspace.explain_hidden(command, errors) or (
            "It must print SARIF, or lines of path:line: message, with the repository's paths"
        )
        output = evidence(workspace.secrets.mask(f"{printed}\n{errors}".strip()))
        return BadListing(f"planner.findings {how}. {remedy}.", output)

    # From 126 on, a shell says that the program could not run, or was killed.
    if outcome.timed_out or outcome.code >= 126 or missing_program(command, errors):
        raise failed(f"failed: {workspace.rejection('command', 'plan', command, outcome).reason}")
    if _OTHER_FORMAT.search(printed):
        raise failed("printed XML, or JSON that is not SARIF")
    # A package manager may announce the script first, and another tool may print its findings.
    start = _SARIF_START.search(printed)
    lines = printed[: start.start()] if start else printed
    try:
        said = [*text.read(lines), *(sarif.read(printed[start.start() :]) if start else ())]
    except sarif.BadSarif as error:
        raise failed(f"is of no use: {error}") from None
    placing = _Placing(workspace, command)
    # Such as `[WARN] src/A.java:3: ...`, which names a file in a way that is not known here.
    misread = [f.path for f in said if placing.files(re.split(r"[\s:=]", f.path)[-1])]
    is_sarif = bool(start and said)
    said += () if is_sarif else text.read(errors)
    places = {written: placing.files(written) for written in {f.path for f in said}}
    for written, files in sorted(places.items()):
        if len(files) > 1:
            raise failed(f"names {one_line(written)}, which could be any of {some(files)}")
    mask = workspace.secrets.mask
    placed = (
        replace(f, path=real, rule=one_line(f.rule, 80), message=one_line(mask(f.message), 300))
        for f in said
        for real in places[f.path]
    )
    found = list(dict.fromkeys(placed))
    if said and (is_sarif or not outcome.ok) and not found:
        example = one_line(said[0].path) or "one with no file"
        raise failed(f"has findings only outside the files that git tracks, such as {example}")
    if misread and not found:
        raise failed("printed findings in a form that cannot be read")
    if not found and not outcome.ok:
        raise failed(f"exited with {outcome.code}, and printed no finding that can be read")
    if not (found or printed.strip()) and printed_an_error(errors):
        raise failed("printed an error and no finding")
    return found


class _Placing:
    """Finds the tracked files that a path in the command's output may stand for."""

    def __init__(self, workspace: Workspace, command: str) -> None:
        self._worktree = worktree = workspace.worktree
        checkout = workspace.run_spec.source.checkout
        self._roots = [f"{root}/" for root in (checkout, worktree.root) if root]
        begins = _BEGINS_IN.fullmatch(command)
        self._folder = begins[1].strip("\"'") if begins else ""

    @cached_property
    def _tracked(self) -> set[str]:
        return set(self._worktree.cache.tracked(self._worktree.commit))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for path in sorted(self._tracked):
            by_name.setdefault(path.rpartition("/")[2], []).append(path)
        return by_name

    def files(self, written: str) -> list[str]:
        inside = [written.removeprefix(root) for root in self._roots if written.startswith(root)]
        for path in map(os.path.normpath, inside or [os.path.join(self._folder, written), written]):
            if path in self._tracked:
                return [path]
        # The command may have changed to a folder, and give its paths from there.
        alike = () if inside else self._by_name.get(path.rpartition("/")[2], ())
        return [other for other in alike if other.endswith(f"/{path}")]
