"""A pool of worktrees for one run, and how one of them is made ready for a job."""

import fnmatch
import os
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from common.base import files
from common.base.threads import blocking
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Change, Rejection
from common.git import submodules
from common.git.cache import Cache
from common.git.command import GitError
from common.git.guest import GuestSettings
from common.git.objects import SUBMODULE
from common.git.worktree import Tracking, Worktree
from common.runtime.workspaces.set_up import SetUp
from common.runtime.workspaces.set_up import Unprepared as Unprepared
from common.runtime.workspaces.set_up_store import SetUpStore
from common.runtime.workspaces.workspace import Recorder, Workspace
from common.runtime.workspaces.worktree_root import new_name
from common.sandbox import Sandbox, WorkingArea

# How much of what earlier jobs left in ignored files may stay:
#   warm   all of it, so that builds are incremental
#   clean  only what set-up made
#   fresh  nothing, and set-up's files are new, so the outcome depends on the tree alone
#   bare   nothing, and set-up does not run
Readiness = Literal["warm", "clean", "fresh", "bare"]

# A change to a file with one of these names may change what set-up installs.
_MANIFESTS = [
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "requirements*.txt",
    "constraints*.txt",
    "Pipfile",
    "package.json",
    "*.lock",
    "*-lock.*",
    "Cargo.toml",
    "go.mod",
    "go.sum",
    "pom.xml",
    "*.gradle",
    "*.gradle.kts",
    "Gemfile",
    "composer.json",
]

# A fleet that winds down gives up its other worktrees as it goes, and not all at the end.
MOST_IDLE = 32


@dataclass(slots=True)
class _Slot:
    folder: Path
    worktree: Worktree
    carry: tuple[str, ...]
    tracking: Tracking
    # The set-up command whose output is in the worktree, and the commit that it ran on.
    set_up: tuple[str, str] | None = None
    # Whether a command may have run in it.
    used: bool = False

    def remove(self) -> None:
        self.worktree.close()
        files.remove(self.folder)


def _tracking(run_spec: RunSpec, sandbox: Sandbox, readiness: Readiness) -> Tracking:
    """The gate relies on git alone.

    A watch misses writes through a hard link outside the worktree, which only bubblewrap rules
    out, and through one that is hidden on purpose, which a model might do.
    """
    reliable = sandbox.kind == "bubblewrap" and not run_spec.mission.model_labels()
    return "git" if readiness == "fresh" else "inotify" if reliable else "scan"


def _checkout(run_spec: RunSpec) -> Path | None:
    return Path(run_spec.source.checkout) if run_spec.source.checkout else None


class WorkspacePool:
    def __init__(self, cache: Cache, folder: Path) -> None:
        self._cache, self._folder = cache, folder
        # Removing files is mostly waiting for the disk, which several threads do at once.
        self._remover = ThreadPoolExecutor(8, "remove")
        self._idle: list[_Slot] = []
        self._idle_for_gates: list[_Slot] = []
        self._set_ups = SetUpStore(cache)

    @asynccontextmanager
    async def workspace(
        self,
        run_spec: RunSpec,
        sandbox: Sandbox,
        commit: str,
        readiness: Readiness,
        record: Recorder | None = None,
    ) -> AsyncIterator[Workspace]:
        setup = None if readiness == "bare" else run_spec.setup
        idle = self._idle_for_gates if readiness == "fresh" else self._idle
        reused = idle.pop() if idle else None

        slot: _Slot | None = None

        def make_ready(reused: _Slot | None, at: str, folder: Path) -> Workspace:
            nonlocal slot
            slot = None
            slot = self._check_out(reused, folder, run_spec, sandbox, at, setup, readiness)
            return self._furnish(slot, run_spec, sandbox, at, record)

        def start_over(at: str, anew: bool) -> Workspace:
            assert slot
            if anew:
                slot.remove()
            else:
                slot.worktree.forget_untracked()
            return make_ready(None if anew else slot, at, slot.folder)

        ready = False
        try:
            workspace = await blocking(make_ready, reused, commit, self._folder / new_name())
            assert slot
            if setup and not slot.set_up:
                set_up = SetUp(
                    workspace, start_over, self._set_ups, slot.used, readiness == "fresh"
                )
                workspace = await set_up.perform()
                slot.set_up = setup, commit
            ready = True
            yield workspace
        finally:
            if slot and not ready and run_spec.mission.repo.setup_env:
                # Set-up may have written its credential down.
                self._remover.submit(slot.remove)
            elif slot:
                slot.used = True
                idle.append(slot)
            if len(idle) > MOST_IDLE:
                self._remover.submit(idle.pop(0).remove)

    def close(self) -> None:
        for idle in (self._idle, self._idle_for_gates):
            while idle:
                self._remover.submit(idle.pop().remove)
        self._remover.shutdown()
        files.remove(self._folder)
        self._set_ups.close()

    def _furnish(
        self, slot: _Slot, run_spec: RunSpec, sandbox: Sandbox, commit: str, record: Recorder | None
    ) -> Workspace:
        checkout, carry = _checkout(run_spec), run_spec.source.carry
        notes = slot.folder / "notes"
        files.make_empty(str(notes))
        place = WorkingArea(
            slot.worktree.root,
            slot.folder / "scratch",
            checkout,
            submodules.to_carry(self._cache, commit, checkout, carry) if checkout else carry,
            (self._cache.path / "objects", notes),
        )
        # Set-up may have installed into the private home, so that goes only when set-up does.
        sandbox.wipe(place, home=not slot.set_up)
        workspace = Workspace(run_spec, slot.worktree, sandbox, place, notes, record)
        if not slot.set_up:
            workspace.name_author()
        return workspace

    def _check_out(
        self,
        slot: _Slot | None,
        folder: Path,
        run_spec: RunSpec,
        sandbox: Sandbox,
        commit: str,
        setup: str | None,
        readiness: Readiness,
    ) -> _Slot:
        """`folder` is for a new worktree, if `slot` will not do."""
        carry, tracking = run_spec.source.carry, _tracking(run_spec, sandbox, readiness)
        if slot and (slot.carry, slot.tracking) == (carry, tracking):
            try:
                return self._reset(slot, run_spec, commit, setup, readiness)
            except (GitError, OSError):
                pass  # The last job left it beyond repair, and a new one will do.
        if slot:
            slot.remove()
        try:
            worktree = Worktree(self._cache, folder, carry, tracking, _checkout(run_spec))
            slot = _Slot(folder, worktree, carry, tracking)
            return self._reset(slot, run_spec, commit, setup, readiness)
        except GitError as error:
            files.remove(folder)
            raise Unprepared(Rejection("setup", f"no worktree could be made: {error}")) from error

    def _reset(
        self, slot: _Slot, run_spec: RunSpec, commit: str, setup: str | None, readiness: Readiness
    ) -> _Slot:
        source = self._cache.source_at(commit) or run_spec.source
        # While a run changes its base, a host may lack the commits that the tags name.
        tags = source.tags if self._cache.has(source.base) else ()
        slot.worktree.likeness = GuestSettings(tags, source.abbrev, source.author)
        stale = slot.set_up and (readiness == "fresh" or not self._still_good(slot, setup, commit))
        if stale:
            slot.set_up = None
            slot.worktree.forget_untracked()
        starts_over = stale or (setup and not slot.set_up)
        slot.worktree.reset(commit, keep_ignored=readiness == "warm" and not starts_over)
        return slot

    def _still_good(self, slot: _Slot, setup: str | None, commit: str) -> bool:
        assert slot.set_up
        command, then = slot.set_up
        edits = self._cache.edits(Change(then, commit))
        bumped = any(side and side.mode == SUBMODULE for e in edits for side in (e.old, e.new))
        if bumped or slot.worktree.took_from_set_up:
            return False
        names = (os.fsdecode(edit.path).rpartition("/")[2] for edit in edits)
        return command == setup and not any(
            name in command or any(fnmatch.fnmatchcase(name, m) for m in _MANIFESTS)
            for name in names
        )
