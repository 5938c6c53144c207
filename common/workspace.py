"""A pool of worktrees for one run, and how one of them is made ready for a job."""

import fnmatch
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from common import files
from common.bench import Bench, Recorder
from common.charter import Charter
from common.git.cache import Cache
from common.git.command import GitError
from common.git.worktree import Worktree
from common.sandbox import Place, Sandbox
from common.task import Change, Refused, Rejection
from common.threads import blocking

# How much of what earlier jobs left in ignored files may stay:
#   warm   all of it, so that builds are incremental
#   clean  only what set-up made
#   fresh  nothing, and set-up runs again, so the outcome depends on the tree alone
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


class Unprepared(Refused):
    """The worktree could not be made ready, so the job must not start in it."""


@dataclass(slots=True)
class _Slot:
    folder: Path
    worktree: Worktree
    carry: tuple[str, ...]
    # The set-up command whose output is in the worktree, and the commit that it ran on.
    set_up: tuple[str, str] | None = None


class Workspace:
    def __init__(self, cache: Cache, folder: Path) -> None:
        self._cache, self._folder = cache, folder
        self._idle: list[_Slot] = []
        self._numbers = itertools.count(1)

    @asynccontextmanager
    async def bench(
        self,
        charter: Charter,
        sandbox: Sandbox,
        commit: str,
        readiness: Readiness,
        record: Recorder | None = None,
    ) -> AsyncIterator[Bench]:
        setup = None if readiness == "bare" else charter.setup
        reused = self._idle.pop() if self._idle else None
        slot = await blocking(self._check_out, reused, charter, commit, setup, readiness)
        try:
            notes, source = slot.folder / "notes", charter.source
            place = Place(
                slot.worktree.root,
                slot.folder / "scratch",
                Path(source.checkout) if source.checkout else None,
                source.carry,
                (self._cache.path / "objects", notes),
            )
            bench = Bench(charter, slot.worktree, sandbox, place, notes, record)
            if setup and not slot.set_up:
                # A model wrote the scaffold's set-up, and a model's text opens no network.
                network = setup == charter.mission.repo.setup
                if failure := await bench.require("set-up", "setup", setup, network=network):
                    raise Unprepared(failure)
                await blocking(self._keep_set_up, slot, commit)
                slot.set_up = setup, commit
            yield bench
        finally:
            self._idle.append(slot)

    def close(self) -> None:
        self._idle.clear()
        files.remove(self._folder)

    def _check_out(
        self,
        slot: _Slot | None,
        charter: Charter,
        commit: str,
        setup: str | None,
        readiness: Readiness,
    ) -> _Slot:
        if slot and slot.carry == charter.source.carry:
            try:
                return self._reset(slot, commit, setup, readiness)
            except (GitError, OSError):
                pass  # The last job left it beyond repair, and a new one will do.
        if slot:
            files.remove(slot.folder)
        folder, carry = self._folder / str(next(self._numbers)), charter.source.carry
        try:
            slot = _Slot(folder, Worktree(self._cache, folder, carry), carry)
            return self._reset(slot, commit, setup, readiness)
        except GitError as error:
            files.remove(folder)
            raise Unprepared(Rejection("setup", f"no worktree could be made: {error}")) from error

    def _reset(self, slot: _Slot, commit: str, setup: str | None, readiness: Readiness) -> _Slot:
        stale = slot.set_up and (readiness == "fresh" or not self._still_good(slot, setup, commit))
        if stale:
            slot.set_up = None
            slot.worktree.forget_untracked()
        starts_over = stale or (setup and not slot.set_up)
        slot.worktree.reset(commit, keep_ignored=readiness == "warm" and not starts_over)
        # Set-up may have installed into the private home, so that goes only when set-up does.
        for name in ("notes", "scratch/tmp" if slot.set_up else "scratch"):
            files.remove(slot.folder / name)
        (slot.folder / "notes").mkdir()
        return slot

    def _still_good(self, slot: _Slot, setup: str | None, commit: str) -> bool:
        assert slot.set_up
        command, then = slot.set_up
        names = (path.rpartition("/")[2] for path in self._cache.changed(Change(then, commit)))
        return command == setup and not any(
            name in command or any(fnmatch.fnmatchcase(name, m) for m in _MANIFESTS)
            for name in names
        )

    @staticmethod
    def _keep_set_up(slot: _Slot, commit: str) -> None:
        slot.worktree.keep_untracked()
        # Set-up may have touched tracked files, such as a lock file. That is nobody's change.
        slot.worktree.reset(commit, keep_ignored=False)
