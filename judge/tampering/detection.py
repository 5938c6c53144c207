"""Looks at what a change touches, for ways of getting green without doing the task."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from common.base.text import one_line, some
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.scope import patterns, within
from common.domain.mission.task import Change, Rejection, Task
from common.git import lfs
from common.git.cache import Cache
from common.git.objects import LINK, SUBMODULE
from common.git.trees import TreeEdit
from common.runtime.workspaces.findings_command import silenced
from common.runtime.workspaces.weakened_tests import effect_on_tests
from common.test_sources.revision import Revision
from judge.dependencies.comparison import compare
from judge.dependencies.manifests import ecosystem_of
from judge.tampering.gate_files import GateFiles

_ALLOW_IT = "If that is meant, name it in judge.relax"
# The first word of a command, or what it gives to an interpreter.
_PROGRAM = re.compile(
    r"(?:^|[;&|(\n])\s*(?:[\w./ -]*?\b(?:python[\d.]*|node|sh|bash|ruby|perl)\s+)?([\w./-]+)"
)


class Inspection(NamedTuple):
    rejection: Rejection | None = None
    # Edits of the gate's own files that the user made part of the task. The change must not
    # depend on them to pass.
    gate_edits: tuple[TreeEdit, ...] = ()
    # Manifests whose dependencies it edits, with nothing known to install them.
    uninstalled: tuple[str, ...] = ()
    deleted_tests: tuple[str, ...] = ()


def inspect(
    cache: Cache, run_spec: RunSpec, task: Task, change: Change, edits: list[TreeEdit]
) -> Inspection:
    mission, changed = run_spec.mission, {os.fsdecode(edit.path): edit for edit in edits}
    relaxed, text = patterns(mission.judge.relax), cache.text
    if overstep := run_spec.trespass(changed, task):
        return Inspection(overstep)
    if flaw := _undeliverable(cache, run_spec, change, edits):
        return Inspection(Rejection("unstorable", flaw))
    for path, edit in changed.items():
        if edit.new and edit.new.mode == LINK and not relaxed.match_file(path):
            target = os.path.normpath(os.path.join(os.path.dirname(path), text(edit.new)))
            outside = target.split("/")[0] in ("", "..", ".git")
            as_folder = run_spec.trespass([f"{target}/"], task)
            guarded = as_folder and as_folder.cause == "protected"
            if outside or guarded or run_spec.trespass([target], task):
                reason = f"made {one_line(path)} a link to {one_line(target)}, outside its scope"
                return Inspection(Rejection("scope", reason))
    # The skeleton is what brings the gate's files into being.
    if task.kind == "skeleton":
        return Inspection()

    watched = {path: edit for path, edit in changed.items() if not relaxed.match_file(path)}
    how, obsolete = effect_on_tests(cache, run_spec, task, edits)
    if how:
        return Inspection(Rejection("gaming", f"the change {one_line(how, 400)}. {_ALLOW_IT}"))

    if how := silenced(cache, run_spec, edits):
        return Inspection(
            Rejection("gaming", f"the change {how}, which hides findings. {_ALLOW_IT}")
        )

    # A model's plan grants nothing, so only paths that the user chose count as asked for.
    asked_for = () if mission.planner.model else task.paths
    others = {path: edit for path, edit in watched.items() if not within(path, asked_for)}
    if edited := _edits_of_findings_command(cache, mission.planner.findings, change, others):
        reason = f"the change edits what planner.findings runs: {some(edited)}. {_ALLOW_IT}"
        return Inspection(Rejection("gaming", reason, suspects=tuple(edited)))

    def files_of(check: str | None) -> GateFiles:
        commands = filter(None, (mission.judge.gate, run_spec.smoke, check, mission.done_when))
        return GateFiles(commands, lambda path: text(cache.entry(change.base, path)))

    # A repair may edit what only a model's check runs, and nothing that the user's commands do.
    with_check, users = files_of(run_spec.check(task)), files_of(mission.planner.check)
    touched = {
        path: edit
        for path, edit in watched.items()
        for gate in [users if path in task.repaired_files else with_check]
        if gate.concerns(path) and gate.edited(path, text(edit.old), text(edit.new))
    }
    if unasked := [one_line(path) for path in touched if not within(path, asked_for)]:
        reason = f"the change edits the gate's own configuration: {some(unasked)}. {_ALLOW_IT}"
        return Inspection(Rejection("gaming", reason, suspects=tuple(unasked)))
    manifests = (
        Revision(p, text(e.old), text(e.new)) for p, e in watched.items() if ecosystem_of(p)
    )
    rejection, uninstalled = compare(run_spec, manifests)
    return Inspection(rejection, tuple(touched.values()), uninstalled, obsolete)


def _edits_of_findings_command(
    cache: Cache, command: str | None, change: Change, edits: dict[str, TreeEdit]
) -> list[str]:
    if not command:
        return []
    files = GateFiles([command], lambda path: cache.text(cache.entry(change.base, path)))
    programs = set(map(os.path.normpath, _PROGRAM.findall(command)))
    return [
        one_line(path)
        for path, edit in edits.items()
        if path in programs
        or (files.concerns(path) and files.edited(path, cache.text(edit.old), cache.text(edit.new)))
    ]


def _undeliverable(
    cache: Cache, run_spec: RunSpec, change: Change, edits: list[TreeEdit]
) -> str | None:
    """What git records, but nobody who fetches the branch could check out."""
    for path, old, new in edits:
        added = new and new.mode == SUBMODULE and not (old and old.mode == SUBMODULE)
        if added and path not in cache.submodule_paths(change.commit):
            return (
                f"{one_line(os.fsdecode(path))} is a repository of its own, whose files git leaves "
                "out. Remove its .git, or make it a submodule with `git submodule add`"
            )
    # A branch that nightcrew pushes arrives without the objects that only the checkout has.
    checkout = run_spec.source.checkout
    pushed = run_spec.mission.repo.push or run_spec.mission.pull_request
    return lfs.objection(cache, change, edits, Path(checkout) if checkout and not pushed else None)
