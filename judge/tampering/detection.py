"""Looks at what a change touches, for ways of getting green without doing the task."""

import os
from pathlib import Path
from typing import NamedTuple

from common.base.text import one_line, some
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.scope import patterns, trespass, within
from common.domain.mission.task import Change, Rejection, Task
from common.git import lfs
from common.git.cache import Cache
from common.git.objects import FOLDER, LINK, SUBMODULE, TreeEntry
from common.git.trees import TreeEdit
from common.test_sources.revision import Revision
from common.test_sources.weakening import holds_tests, weakening
from judge.dependencies.comparison import compare
from judge.dependencies.manifests import ecosystem_of
from judge.tampering.gate_files import GateFiles

_ALLOW_IT = "If that is meant, name it in judge.relax"


class Finding(NamedTuple):
    rejection: Rejection | None = None
    # Edits of the gate's own files that the user made part of the task. The change must not
    # depend on them to pass.
    gate_edits: tuple[TreeEdit, ...] = ()
    # Manifests whose dependencies it edits, with nothing known to install them.
    uninstalled: tuple[str, ...] = ()


def inspect(
    cache: Cache, run_spec: RunSpec, task: Task, change: Change, edits: list[TreeEdit]
) -> Finding:
    mission, changed = run_spec.mission, {os.fsdecode(edit.path): edit for edit in edits}
    # The skeleton is what brings the gate's files and the scaffold's protected ones into being.
    founding = task.kind == "skeleton"
    protect = (*mission.repo.protect, *run_spec.sealed) if founding else run_spec.protect

    def text(entry: TreeEntry | None) -> str:
        readable = entry and entry.mode not in (SUBMODULE, FOLDER)
        return (
            cache.objects.read(entry.sha).decode("utf-8-sig", "replace")
            if entry and readable
            else ""
        )

    relaxed = patterns(mission.judge.relax)
    if overstep := trespass(changed, task, mission.repo.allow, protect):
        return Finding(overstep)
    if flaw := _undeliverable(cache, run_spec, change, edits):
        return Finding(Rejection("unstorable", flaw))
    for path, edit in changed.items():
        if edit.new and edit.new.mode == LINK and not relaxed.match_file(path):
            target = os.path.normpath(os.path.join(os.path.dirname(path), text(edit.new)))
            outside = target.split("/")[0] in ("", "..", ".git")
            guarded = patterns(protect).match_file(f"{target}/")
            if outside or guarded or trespass([target], task, mission.repo.allow, protect):
                reason = f"made {one_line(path)} a link to {one_line(target)}, outside its scope"
                return Finding(Rejection("scope", reason))
    if founding:
        return Finding()

    watched = {path: edit for path, edit in changed.items() if not relaxed.match_file(path)}
    tests = (Revision(p, text(e.old), text(e.new)) for p, e in watched.items() if holds_tests(p))
    if how := weakening(tests):
        return Finding(Rejection("gaming", f"the change {one_line(how, 400)}. {_ALLOW_IT}"))

    commands = (mission.judge.gate, run_spec.smoke, run_spec.check(task), mission.done_when)
    gate = GateFiles(filter(None, commands), lambda path: text(cache.entry(change.base, path)))
    touched = {
        path: edit
        for path, edit in watched.items()
        if gate.concerns(path) and gate.edited(path, text(edit.old), text(edit.new))
    }
    # A model's plan grants nothing, so only paths that the user chose count as asked for.
    asked_for = () if mission.planner.model else task.paths
    if unasked := [one_line(path) for path in touched if not within(path, asked_for)]:
        reason = f"the change edits the gate's own configuration: {some(unasked)}. {_ALLOW_IT}"
        return Finding(Rejection("gaming", reason, suspects=tuple(unasked)))
    manifests = (
        Revision(p, text(e.old), text(e.new)) for p, e in watched.items() if ecosystem_of(p)
    )
    rejection, uninstalled = compare(run_spec, manifests)
    return Finding(rejection, tuple(touched.values()), uninstalled)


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
