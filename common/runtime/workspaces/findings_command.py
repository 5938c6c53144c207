"""Runs `planner.findings`, and ties what it reports to the repository's files."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from common.base.text import one_line, uncoloured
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
    # A package manager may announce the script before the script prints.
    start = printed.find("\n{") + 1 if not printed.lstrip().startswith("{") else 0
    is_sarif = printed[start:].lstrip().startswith("{")
    try:
        said = (
            [*sarif.read(printed[start:])] if is_sarif else [*text.read(f"{printed}\n\n{errors}")]
        )
    except sarif.BadSarif as error:
        raise failed(f"is of no use: {error}") from None
    found, astray = _placed(workspace, said)
    if astray and (is_sarif or not outcome.ok) and not found:
        example = one_line(astray[0]) or "one with no file"
        raise failed(f"has findings only outside the files that git tracks, such as {example}")
    if not found and not outcome.ok:
        raise failed(f"exited with {outcome.code}, and printed no finding that can be read")
    if not (found or printed.strip()) and printed_an_error(errors):
        raise failed("printed an error and no finding")
    return found


def _placed(workspace: Workspace, said: list[Finding]) -> tuple[list[Finding], list[str]]:
    """Each finding once, with its path from the root. And the paths that are no tracked file."""
    worktree, checkout = workspace.worktree, workspace.run_spec.source.checkout
    tracked = worktree.cache.tracked(worktree.commit) if said else []
    known, by_name = set(tracked), dict[str, list[str]]()
    for path in tracked:
        by_name.setdefault(path.rpartition("/")[2], []).append(path)

    def place(written: str) -> str | None:
        roots = (f"{root}/" for root in (checkout, worktree.root) if root)
        path = next((written.removeprefix(r) for r in roots if written.startswith(r)), written)
        if (path := os.path.normpath(path)) in known:
            return path
        # The command may have changed to a folder, and give its paths from there.
        below = [p for p in by_name.get(path.rpartition("/")[2], ()) if p.endswith(f"/{path}")]
        return below[0] if len(below) == 1 else None

    places = {written: place(written) for written in {finding.path for finding in said}}
    mask = workspace.secrets.mask
    found = (
        replace(f, path=real, rule=one_line(f.rule, 80), message=one_line(mask(f.message), 300))
        for f in said
        if (real := places[f.path])
    )
    return list(dict.fromkeys(found)), [f.path for f in said if not places[f.path]]
